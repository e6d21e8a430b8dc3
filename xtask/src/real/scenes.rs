//! Real servers under load, in trouble or in health.

use std::{
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use anyhow::Result;

use super::{LIMIT, Scene, Staged};
use crate::harness::{Backend, Cgroup, Pace, Process, Recipe, Request, Server, cpu_time};

const CROWD: Pace =
    Pace { clients: 16, pause: Duration::from_millis(10), patience: Duration::from_secs(1) };
/// Tens of milliseconds of computing and allocating.
const HEAVY_QUERY: Request =
    Request::get("/api/v1/query?query=sum_over_time(sqrt(vector(time()))[1d:1s])");

const fn scene(
    name: &'static str,
    kinds: &'static [&'static str],
    stage: fn() -> Result<Staged>,
) -> Scene {
    Scene { name, kinds, stage }
}

/// Those in which goroutines wait, and the scheduler is well.
pub const WAITING: &[Scene] = &[
    scene("etcd_on_a_slow_disk", &["slow_file_io", "lock_contention"], || {
        on_a_slow_disk(Recipe::etcd()?, "member/")
    }),
    scene("caddy_with_a_blocked_log", &["lock_contention"], caddy_with_a_blocked_log),
    scene("caddy_with_a_slow_upstream", &["slow_peer"], || {
        proxy(Duration::from_millis(500), |_| (), CROWD)
    }),
    scene("prometheus_with_queued_queries", &["pool_exhausted"], prometheus_with_queued_queries),
];

/// Those short of CPU or of memory.
pub const STARVED: &[Scene] = &[
    scene("caddy_over_its_quota", &["cpu_throttled"], || over_its_quota(Server::caddy()?)),
    scene("etcd_over_its_quota", &["cpu_throttled"], || {
        over_its_quota(Server::start(Recipe::etcd()?)?)
    }),
    scene("caddy_beside_a_neighbour", &["cpu_contention"], || beside_a_neighbour(Server::caddy()?)),
    scene("prometheus_with_heavy_queries", &["p_shortage"], prometheus_with_heavy_queries),
    scene("caddy_with_a_heavy_template", &["p_shortage"], caddy_with_a_heavy_template),
    scene("caddy_at_its_gomemlimit", &["gc_pressure"], || {
        at_its_gomemlimit(Recipe::caddy("respond hello")?)
    }),
    scene("prometheus_at_its_gomemlimit", &["gc_pressure"], || {
        at_its_gomemlimit(Recipe::prometheus(None, &[])?)
    }),
    scene("prometheus_at_its_memory_limit", &["memory_pressure"], prometheus_at_its_memory_limit),
];

/// It is a download of 75 MB, from conda-forge only.
pub const OF_SEAWEEDFS: &[Scene] = &[
    scene(
        "seaweedfs_on_a_slow_disk",
        &["slow_file_io", "lock_contention", "channel_backlog"],
        || on_a_slow_disk(Recipe::seaweedfs()?, "/var/tmp/"),
    ),
    scene("seaweedfs_beside_a_neighbour", &["cpu_contention"], || {
        beside_a_neighbour(Server::start(Recipe::seaweedfs()?)?)
    }),
    scene("seaweedfs_at_light_load", &[], || loaded(Recipe::seaweedfs()?, Pace::LIGHT)),
    scene("seaweedfs_a_third_busy", &[], || a_third_busy(Server::start(Recipe::seaweedfs()?)?)),
];

pub const HEALTHY: &[Scene] = &[
    scene("etcd_at_light_load", &[], || loaded(Recipe::etcd()?, Pace::LIGHT)),
    scene("etcd_a_third_busy", &[], || a_third_busy(Server::start(Recipe::etcd()?)?)),
    scene("caddy_at_light_load", &[], || proxy(Duration::ZERO, |_| (), Pace::LIGHT)),
    scene("caddy_a_third_busy", &[], caddy_a_third_busy),
    scene("prometheus_at_light_load", &[], || loaded(Recipe::prometheus(None, &[])?, Pace::LIGHT)),
    scene("prometheus_a_third_busy", &[], || a_third_busy(Server::prometheus()?)),
];

fn loaded(recipe: Recipe, pace: Pace) -> Result<Staged> {
    let server = Server::start(recipe)?;
    let load = server.load(pace, LIMIT);
    Ok(Staged::new(server, load))
}

/// Adjusts the clients' pause until the server uses a third of the CPUs, or the pause is as good as gone.
fn a_third_busy(server: Server) -> Result<Staged> {
    const TRIAL: Duration = Duration::from_millis(500);
    let (wanted, mut pace) = (thread::available_parallelism()?.get() as f64 / 3.0, Pace::MEDIUM);
    for _ in 0..4 {
        let (_load, before) = (server.load(pace, LIMIT), cpu_time(server.pid())?);
        thread::sleep(TRIAL);
        let used = (cpu_time(server.pid())? - before).div_duration_f64(TRIAL);
        pace.pause = pace.pause.mul_f64(used / wanted).max(Duration::from_millis(1));
    }
    let load = server.load(pace, LIMIT);
    Ok(Staged::new(server, load))
}

fn caddy_a_third_busy() -> Result<Staged> {
    let backend = Backend::start(Duration::ZERO)?;
    let recipe = Recipe::caddy_proxy(&[backend.address])?;
    Ok(a_third_busy(Server::start(Recipe { stdout: Stdio::null(), ..recipe })?)?.keeping(backend))
}

/// The second of its two backends answers after `delay`.
fn proxy(delay: Duration, adjust: impl FnOnce(&mut Recipe), pace: Pace) -> Result<Staged> {
    let backends = [Backend::start(Duration::ZERO)?, Backend::start(delay)?];
    let [quick, slow] = backends.each_ref().map(|backend| backend.address);
    let mut recipe = Recipe::caddy_proxy(&[quick, slow])?;
    adjust(&mut recipe);
    Ok(loaded(recipe, pace)?.caused_by("peer", slow).keeping(backends))
}

fn on_a_slow_disk(recipe: Recipe, path: &str) -> Result<Staged> {
    let (cgroup, staged) = (Cgroup::new("blkio")?, loaded(recipe, CROWD)?);
    cgroup.throttle_writes(staged.server.directory(), 20)?;
    cgroup.admit(staged.server.pid())?;
    Ok(staged.caused_by("path", path).keeping(cgroup))
}

fn caddy_with_a_blocked_log() -> Result<Staged> {
    let (never_read, log) = std::io::pipe()?;
    let staged = proxy(Duration::ZERO, |recipe| recipe.stdout = log.into(), CROWD)?;
    Ok(staged.caused_by("waits_on", "pipe").keeping(never_read))
}

fn prometheus_with_queued_queries() -> Result<Staged> {
    let mut recipe = Recipe { request: HEAVY_QUERY, ..Recipe::prometheus(None, &[])? };
    recipe.command.arg("--query.max-concurrency=1");
    Ok(loaded(recipe, Pace::MEDIUM)?.caused_by("function", "promql.(*Engine).exec"))
}

fn over_its_quota(server: Server) -> Result<Staged> {
    let cgroup = Cgroup::new("cpu")?;
    cgroup.limit(10)?;
    cgroup.admit(server.pid())?;
    let load = server.load(CROWD, LIMIT);
    Ok(Staged::new(server, load).keeping(cgroup))
}

fn beside_a_neighbour(server: Server) -> Result<Staged> {
    let staged = a_third_busy(server)?;
    let hog = |_| Process::spawn(Command::new("sha256sum").arg("/dev/zero"));
    let hogs =
        (0..4 * thread::available_parallelism()?.get()).map(hog).collect::<Result<Vec<_>>>()?;
    Ok(staged.caused_by("process", "sha256sum").keeping(hogs))
}

/// A heap that is large enough for the collector to be no cause.
fn prometheus_with_heavy_queries() -> Result<Staged> {
    let mut recipe = Recipe { request: HEAVY_QUERY, ..Recipe::prometheus(None, &[])? };
    recipe.command.env("GOGC", "1000");
    Ok(loaded(recipe, CROWD)?.caused_by("function", "promql."))
}

fn caddy_with_a_heavy_template() -> Result<Staged> {
    let recipe = Recipe::caddy("templates\nfile_server")?;
    recipe
        .write("index.html", r#"{{ derivePassword 1 "long" "password" "user" "example.com" }}"#)?;
    Ok(loaded(recipe, Pace::MEDIUM)?.caused_by("function", "scrypt."))
}

fn at_its_gomemlimit(mut recipe: Recipe) -> Result<Staged> {
    recipe.command.env("GOMEMLIMIT", "8MiB");
    let server = Server::start(recipe)?;
    let load = server.load(CROWD, LIMIT);
    Ok(Staged::new(server, load).caused_by("paced_by", "memory_limit"))
}

fn prometheus_at_its_memory_limit() -> Result<Staged> {
    let (cgroup, mut recipe) = (Cgroup::memory()?, Recipe::prometheus(None, &[])?);
    recipe.confine(&cgroup)?;
    let staged = loaded(recipe, Pace::MEDIUM)?;
    thread::sleep(Duration::from_secs(2));
    cgroup.limit_memory(10 << 20)?;
    Ok(staged.caused_by("mapping", "prometheus").keeping(cgroup))
}
