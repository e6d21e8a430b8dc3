//! Real servers under load, in trouble or in health.

use std::{any::Any, path::Path, process::Stdio, thread, time::Duration};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{chain_has, is_healthy};
use crate::harness::{Backend, Cgroup, Load, Pace, Probe, Request, Server, items};

/// No scene needs its load for longer.
const LIMIT: Duration = Duration::from_secs(600);
/// The trouble begins this long before anybody looks.
const ONSET: Duration = Duration::from_secs(1);
const CROWD: Pace =
    Pace { clients: 16, pause: Duration::from_millis(10), patience: Duration::from_secs(1) };

pub struct Scene {
    pub name: &'static str,
    /// Any of which the first finding may have. None if the server is healthy.
    pub kinds: &'static [&'static str],
    pub stage: fn() -> Result<Staged>,
}

/// A field of a link of the first finding's chain, and a part of its text.
pub type Cause = (String, String);

/// The fields are dropped in this order.
pub struct Staged {
    _load: Load,
    pub server: Server,
    pub cause: Cause,
    _props: Box<dyn Any>,
}

pub const SICK: &[Scene] = &[
    Scene {
        name: "etcd_on_a_slow_disk",
        kinds: &["slow_file_io", "lock_contention"],
        stage: etcd_on_a_slow_disk,
    },
    Scene {
        name: "caddy_with_a_blocked_log",
        kinds: &["lock_contention"],
        stage: caddy_with_a_blocked_log,
    },
    Scene {
        name: "caddy_with_a_slow_upstream",
        kinds: &["slow_peer"],
        stage: caddy_with_a_slow_upstream,
    },
    Scene {
        name: "prometheus_with_queued_queries",
        kinds: &["pool_exhausted"],
        stage: prometheus_with_queued_queries,
    },
];

pub const HEALTHY: &[Scene] = &[
    Scene {
        name: "etcd_at_light_load",
        kinds: &[],
        stage: || Ok(loaded(Server::etcd()?, Pace::LIGHT)),
    },
    Scene {
        name: "etcd_at_medium_load",
        kinds: &[],
        stage: || Ok(loaded(Server::etcd()?, Pace::MEDIUM)),
    },
    Scene {
        name: "caddy_at_light_load",
        kinds: &[],
        stage: || proxy(Duration::ZERO, Stdio::piped(), Pace::LIGHT),
    },
    Scene {
        name: "caddy_at_medium_load",
        kinds: &[],
        stage: || proxy(Duration::ZERO, Stdio::piped(), Pace::MEDIUM),
    },
    Scene {
        name: "prometheus_at_light_load",
        kinds: &[],
        stage: || Ok(loaded(Server::prometheus()?, Pace::LIGHT)),
    },
    Scene {
        name: "prometheus_at_medium_load",
        kinds: &[],
        stage: || Ok(loaded(Server::prometheus()?, Pace::MEDIUM)),
    },
];

impl Scene {
    pub fn judge(&self, cause: &Cause, report: &Value) -> Result<()> {
        if self.kinds.is_empty() {
            return is_healthy(report);
        }
        let finding = items(&report["findings"])?.first().context("there is no finding")?;
        ensure!(
            self.kinds.iter().any(|kind| finding["kind"] == *kind),
            "the first finding is {finding:#}"
        );
        chain_has(finding, &cause.0, &cause.1)
    }
}

impl Staged {
    pub fn observe(&self, gmp_probe: &Path, options: &[&str]) -> Result<Value> {
        let options = [options, &["--format", "json", "--duration", "5s"]].concat();
        Probe::attach(gmp_probe, self.server.pid(), &options)?.report()
    }

    fn new(server: Server, load: Load) -> Self {
        thread::sleep(ONSET);
        Self { _load: load, server, cause: Default::default(), _props: Box::new(()) }
    }

    fn caused_by(mut self, field: &str, text: impl ToString) -> Self {
        self.cause = (field.into(), text.to_string());
        self
    }

    fn keeping(mut self, prop: impl Any) -> Self {
        self._props = Box::new((self._props, prop));
        self
    }
}

fn loaded(server: Server, pace: Pace) -> Staged {
    let load = server.load(pace, LIMIT);
    Staged::new(server, load)
}

/// The second of its two backends answers after `delay`.
fn proxy(delay: Duration, log: Stdio, pace: Pace) -> Result<Staged> {
    let backends = [Backend::start(Duration::ZERO)?, Backend::start(delay)?];
    let [quick, slow] = backends.each_ref().map(|backend| backend.address);
    let server = Server::caddy_proxy(&[quick, slow], log)?;
    Ok(loaded(server, pace).caused_by("peer", slow).keeping(backends))
}

fn etcd_on_a_slow_disk() -> Result<Staged> {
    let (cgroup, server) = (Cgroup::new("blkio")?, Server::etcd()?);
    cgroup.throttle_writes(server.directory(), 20)?;
    cgroup.admit(server.pid())?;
    Ok(loaded(server, CROWD).caused_by("path", "member/").keeping(cgroup))
}

fn caddy_with_a_blocked_log() -> Result<Staged> {
    let (never_read, log) = std::io::pipe()?;
    Ok(proxy(Duration::ZERO, log.into(), CROWD)?.caused_by("waits_on", "pipe").keeping(never_read))
}

fn caddy_with_a_slow_upstream() -> Result<Staged> {
    proxy(Duration::from_millis(500), Stdio::piped(), CROWD)
}

fn prometheus_with_queued_queries() -> Result<Staged> {
    let server = Server::prometheus_with(None, &[], &["--query.max-concurrency=1"])?;
    let heavy = Request::get("/api/v1/query?query=sum_over_time(sqrt(vector(time()))[1d:1s])");
    let load = Load::start(server.address, heavy, Pace::MEDIUM, LIMIT);
    Ok(Staged::new(server, load).caused_by("function", "promql.(*Engine).exec"))
}
