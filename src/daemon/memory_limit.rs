//! Tells the engine when the daemon comes near its memory limit. Only Linux shows what it uses.

use std::convert::Infallible;
use std::time::Duration;

use tokio::sync::mpsc::Sender;

use crate::model::observation::{MemoryUse, Observation};

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// The rest is for a sweep, a scrape, and what arrives until the engine has acted.
const NEAR_PERCENT: u64 = 80;
/// Freed memory stays with the process for reuse, so only further growth is news.
const FURTHER_PERCENT: u64 = 4;

/// A container's own limit under cgroup v2. It reads `max` where there is none.
fn limit_of_cgroup() -> Option<u64> {
    std::fs::read_to_string("/sys/fs/cgroup/memory.max").ok()?.trim().parse().ok()
}

/// Without the program's own pages, which the kernel can take back.
fn used() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:"))?;
    Some(line.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}

pub async fn guard(limit: Option<u64>, inbox: Sender<Vec<Observation>>) -> Infallible {
    let Some(limit) = limit.or_else(limit_of_cgroup) else { return std::future::pending().await };
    let near = limit / 100 * NEAR_PERCENT;
    let mut threshold = near;
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        let used = used().unwrap_or(0);
        let further = near.max(used + limit / 100 * FURTHER_PERCENT);
        if used < threshold {
            threshold = threshold.min(further);
            continue;
        }
        threshold = further;
        tracing::warn!(used_bytes = used, limit_bytes = limit, "near the memory limit");
        let _ = inbox.send(vec![Observation::MemoryLow(MemoryUse { used, limit })]).await;
    }
}
