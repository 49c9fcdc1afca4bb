//! SIGTERM and Ctrl-C.

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};

/// From its creation on, these signals no longer end the process by themselves.
pub struct Stop {
    #[cfg(unix)]
    signals: [Signal; 2],
    #[cfg(windows)]
    ctrl_c: tokio::signal::windows::CtrlC,
}

#[cfg(unix)]
impl Stop {
    pub fn listen() -> std::io::Result<Self> {
        Ok(Self { signals: [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?] })
    }

    pub async fn asked(&mut self) {
        let [terminate, interrupt] = &mut self.signals;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

/// A write beyond `ulimit -f` then fails, as on a full disk, and does not end the process.
#[cfg(unix)]
pub fn survive_file_size_limit() -> std::io::Result<()> {
    signal(SignalKind::from_raw(signal_hook::consts::SIGXFSZ)).map(drop)
}

#[cfg(windows)]
impl Stop {
    pub fn listen() -> std::io::Result<Self> {
        Ok(Self { ctrl_c: tokio::signal::windows::ctrl_c()? })
    }

    pub async fn asked(&mut self) {
        self.ctrl_c.recv().await;
    }
}
