//! What a command's async part runs on.

use tokio::runtime::Builder;
use tokio_rustls::rustls::NamedGroup;
use tokio_rustls::rustls::crypto::ring;

use super::Failure;

/// Must come before any use of TLS.
pub fn choose_cryptography() {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds everywhere")]
    let mut provider = ring::default_provider();
    // Each watch has a handshake of its own, and P-384 makes it many times dearer for both ends.
    provider.kx_groups.sort_by_key(|group| group.name() != NamedGroup::X25519);
    let _ = provider.install_default();
}

/// Runs `work` on this thread.
pub fn block_on<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    // A name look-up or a file read that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome
}
