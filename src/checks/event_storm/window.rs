//! A sum over a sliding window, in bounded memory.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::time::{Now, Steady};

const BUCKETS: u32 = 60;

#[derive(Default, Serialize, Deserialize)]
pub struct Window(pub VecDeque<(Steady, u64)>);

impl Window {
    pub fn merged<'a>(windows: impl Iterator<Item = &'a Self>) -> Self {
        let mut buckets = Vec::from_iter(windows.flat_map(|window| window.0.iter().copied()));
        buckets.sort_unstable();
        Self(buckets.into())
    }

    pub fn add(&mut self, amount: u64, now: Steady, length: Duration) {
        self.expire(now, length);
        self.insert(amount, now, length);
    }

    /// As if the amount had come at an even rate during the last `over`.
    pub fn add_spread(&mut self, amount: u64, over: Duration, now: Now, length: Duration) {
        self.expire(now.steady, length);
        let pieces = amount.min(BUCKETS.into());
        for piece in (0..pieces).rev() {
            let share = amount * (piece + 1) / pieces - amount * piece / pieces;
            let ago = over.min(length).mul_f64(piece as f64 / pieces as f64);
            self.insert(share, now.steady_at(now.wall - ago), length);
        }
    }

    fn insert(&mut self, amount: u64, at: Steady, length: Duration) {
        let position = self.0.partition_point(|(start, _)| *start <= at);
        match position.checked_sub(1).and_then(|before| self.0.get_mut(before)) {
            Some((start, sum)) if at.since(*start) < length / BUCKETS => *sum += amount,
            _ => self.0.insert(position, (at, amount)),
        }
    }

    pub fn expire(&mut self, now: Steady, length: Duration) {
        while self.0.pop_front_if(|(start, _)| now.since(*start) >= length).is_some() {}
    }

    pub fn sum(&self) -> u64 {
        self.0.iter().map(|(_, sum)| sum).sum()
    }

    pub fn start(&self) -> Option<Steady> {
        self.0.front().map(|(start, _)| *start)
    }

    /// If the sum is above `limit`: when it no longer will be, unless more is added.
    pub fn above_until(&self, limit: u32, length: Duration) -> Option<Steady> {
        let mut sum = 0;
        let needed = self.0.iter().rev().find(|(_, amount)| {
            sum += amount;
            sum > u64::from(limit)
        });
        needed.map(|(start, _)| start.plus(length))
    }
}
