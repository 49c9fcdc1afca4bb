//! What a command runs on: the async runtime, the cryptography and the signals.

use tokio::runtime::Builder;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_rustls::rustls::NamedGroup;
use tokio_rustls::rustls::crypto::ring;

use super::Failure;

/// Must come before any use of TLS.
pub fn choose_cryptography() {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds everywhere")]
    let mut provider = ring::default_provider();
    // Each watch has a handshake of its own, and P-384 makes it many times more costly for both ends.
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

/// SIGTERM and Ctrl-C. Once this exists, they no longer end the process by themselves.
pub struct StopSignals {
    signals: [Signal; 2],
}

impl StopSignals {
    pub fn listen() -> std::io::Result<Self> {
        Ok(Self { signals: [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?] })
    }

    pub async fn received(&mut self) {
        let [terminate, interrupt] = &mut self.signals;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

/// A write beyond `ulimit -f` then fails, as on a full disk, and does not end the process.
pub fn survive_file_size_limit() -> std::io::Result<()> {
    signal(SignalKind::from_raw(signal_hook::consts::SIGXFSZ)).map(drop)
}
