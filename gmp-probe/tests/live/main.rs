//! The commands that keep running: `serve` and `top`.

#[expect(dead_code, reason = "the tests in processes/ use the rest")]
#[path = "../processes/puppet.rs"]
mod puppet;
mod serve;
mod top;
