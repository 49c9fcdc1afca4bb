# The same steps serve amd64 and arm64: each platform compiles in its own builder.
ARG BUILDER=rust:1.95-slim-bookworm

FROM ${BUILDER} AS build
ARG TARGETARCH
WORKDIR /src
COPY . .
# Given to `cargo rustc`, the flag reaches only the final link and not the procedural macros.
RUN --mount=type=cache,id=plumbline-${TARGETARCH},target=/cache \
    cargo rustc --release --locked --target-dir /cache --bin plumbline -- -C target-feature=+crt-static \
    && cp /cache/release/plumbline /plumbline

FROM scratch
LABEL org.opencontainers.image.title="Plumbline" \
      org.opencontainers.image.description="Reports the faults that a Kubernetes control plane keeps quiet about" \
      org.opencontainers.image.licenses="Apache-2.0"
# In a cluster the mounted CA is enough. These roots are for registries and for public API servers.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY LICENSE /licenses/
COPY --from=build /plumbline /plumbline
# A number, so that the kubelet can verify runAsNonRoot. Any other uid works too.
USER 65532:65532
EXPOSE 9753
ENTRYPOINT ["/plumbline"]
# Only metrics and probes leave the container. For the page too, run `watch --listen=[::]:9753`.
CMD ["watch", "--metrics-listen=[::]:9753"]
