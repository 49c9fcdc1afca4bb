//! Tests of what the other tests stand on.

mod lab;
mod tools;
