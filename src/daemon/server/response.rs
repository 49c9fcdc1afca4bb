//! Builds the responses of the site and of the intake.

use std::fmt::Display;

use bytes::Bytes;
use http::StatusCode;
use http::header::{ALLOW, CONTENT_TYPE, HeaderValue, RETRY_AFTER, WWW_AUTHENTICATE};
use http_body_util::Full;

pub type Response<Body = Full<Bytes>> = http::Response<Body>;

pub fn with_type<Body: From<Vec<u8>>>(
    status: StatusCode,
    content_type: &'static str,
    body: impl Into<Vec<u8>>,
) -> Response<Body> {
    let mut response = Response::new(Body::from(body.into()));
    *response.status_mut() = status;
    let mut set =
        |name, value| response.headers_mut().insert(name, HeaderValue::from_static(value));
    set(CONTENT_TYPE, content_type);
    match status {
        StatusCode::UNAUTHORIZED => set(WWW_AUTHENTICATE, "Bearer"),
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => set(RETRY_AFTER, "1"),
        _ => None,
    };
    response
}

pub fn json<Body: From<Vec<u8>>>(body: impl Into<Vec<u8>>) -> Response<Body> {
    with_type(StatusCode::OK, "application/json", body)
}

pub fn text<Body: From<Vec<u8>>>(status: StatusCode, line: impl Display) -> Response<Body> {
    with_type(status, "text/plain; charset=utf-8", format!("{line}\n"))
}

pub fn unavailable<Body: From<Vec<u8>>>(why: impl Display) -> Response<Body> {
    text(StatusCode::SERVICE_UNAVAILABLE, why)
}

pub fn method_not_allowed(allowed: &'static str, advice: &str) -> Response {
    let mut response = text(StatusCode::METHOD_NOT_ALLOWED, advice);
    response.headers_mut().insert(ALLOW, HeaderValue::from_static(allowed));
    response
}
