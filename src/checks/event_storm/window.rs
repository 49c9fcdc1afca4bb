//! A sum over a sliding window, in bounded memory.

use std::collections::VecDeque;
use std::time::Duration;

use crate::model::time::Steady;

const BUCKETS: u32 = 60;

#[derive(Default)]
pub struct Window(VecDeque<(Steady, u64)>);

impl Window {
    pub fn add(&mut self, amount: u64, now: Steady, length: Duration) {
        self.expire(now, length);
        match self.0.back_mut() {
            Some((start, sum)) if now.since(*start) < length / BUCKETS => *sum += amount,
            _ => self.0.push_back((now, amount)),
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
