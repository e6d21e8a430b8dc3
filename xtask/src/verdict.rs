//! The one check that the VMs and the packages share: does the report lead with the right cause?

use anyhow::{Result, ensure};
use serde_json::Value;
use std::fmt;

pub struct Expected {
    pub incident: &'static str,
    pub kind: &'static str,
    pub culprit: &'static str,
}

pub const HEADLINE: Expected =
    Expected { incident: "cgo_p_held", kind: "p_held_in_cgo", culprit: "main.holdPInCgo" };

impl Expected {
    pub fn check(&self, report: &Value) -> Result<()> {
        let top = &report["findings"][0];
        let (severity, kind, culprit) = (&top["severity"], &top["kind"], &top["culprit"]);
        ensure!(
            severity == "problem" && kind == self.kind && culprit["function"] == self.culprit,
            "expected {self}, but the first finding is a {severity}: {kind} by {culprit}"
        );
        Ok(())
    }
}

impl fmt::Display for Expected {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} by {}", self.kind, self.culprit)
    }
}
