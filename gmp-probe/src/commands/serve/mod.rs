//! `gmp-probe serve`: metrics of many processes, for Prometheus.

mod archive;
mod discovery;
mod fleet;
mod http;
mod recorder;

use super::{
    logging::say,
    select::parse_pid,
    signals::StopSignals,
    status::Status,
    tracing::{Tracing, block_on, open_once_started},
};
use crate::{
    capture::{Capacity, Collector, Options},
    event::Ending,
    plural::counted,
    target::{Target, process::Process},
};
use anyhow::{Context, Result, anyhow, ensure};
use clap::ArgGroup;
use discovery::News;
use fleet::Fleet;
use gmp_probe_common::ids::Pid;
use recorder::{Recorder, Recordings};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::{
    io,
    net::{Ipv4Addr, SocketAddr, ToSocketAddrs},
};
use tokio::net::TcpListener;

const DEFAULT_PORT: u16 = 19467;
/// Of all processes together. Only threads that wake need room.
const MAX_THREADS: u32 = 32_768;

#[derive(clap::Args)]
#[command(group = ArgGroup::new("targets").args(["pid", "all"]).required(true))]
pub struct Args {
    /// The processes to watch
    #[arg(short, long, num_args = 1.., value_parser = parse_pids, help_heading = "Target")]
    pid: Vec<Pids>,

    /// Watch every Go process, as they come and go
    #[arg(short, long, help_heading = "Target")]
    all: bool,

    /// The most processes that --all watches at once
    #[arg(long, default_value_t = 256, value_name = "COUNT", conflicts_with = "pid")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=4096), help_heading = "Target")]
    max_processes: u16,

    /// Where to serve /metrics: HOST:PORT, a port of 127.0.0.1, or :PORT for every interface
    #[arg(short, long, default_value = "127.0.0.1:19467", value_name = "ADDR")]
    #[arg(value_parser = parse_address)]
    listen: SocketAddr,

    #[command(flatten)]
    tracing: Tracing,

    #[command(flatten)]
    recordings: Recordings,
}

/// One argument can hold several, as `pidof` and `pgrep -d,` print them.
#[derive(Clone, Debug, PartialEq)]
struct Pids(Vec<Pid>);

fn parse_pids(text: &str) -> Result<Pids, &'static str> {
    let words = text.split([',', ' ', '\n']).filter(|word| !word.is_empty());
    let pids = words.map(parse_pid).collect::<Result<Vec<_>, _>>().ok();
    pids.filter(|pids| !pids.is_empty()).map(Pids).ok_or("a pid is a positive number")
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let text = text.trim();
    let candidates = match (text.parse(), text.strip_prefix(':').map(str::parse)) {
        (Ok(port), _) => return Ok((Ipv4Addr::LOCALHOST, port).into()),
        (_, Some(Ok(port))) => return Ok((Ipv4Addr::UNSPECIFIED, port).into()),
        // The resolver would take a larger number for an address.
        _ if text.parse::<u64>().is_ok() => return Err("a port is at most 65535"),
        _ => text.to_socket_addrs().or_else(|_| (text, DEFAULT_PORT).to_socket_addrs()),
    };
    let address = candidates.ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
    address.ok_or("give an address of this host and a port, as in 127.0.0.1:19467 or [::1]:19467")
}

pub fn run(args: Args) -> Result<Status> {
    // Each process takes about ten descriptors, and the usual soft limit is 1024.
    let hard = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: hard, maximum: hard })?;
    let recorder = Recorder::start(&args.recordings, args.tracing.threshold)?;
    let served = block_on(serve(&args, Fleet::new(args.tracing.threshold, recorder.as_ref())));
    recorder.into_iter().for_each(Recorder::finish);
    served.map(|()| Status::Done)
}

async fn serve(args: &Args, mut fleet: Fleet<'_>) -> Result<()> {
    let mut signals = StopSignals::listen()?;
    let listener = listen(args.listen).await?;
    let address = listener.local_addr()?;
    let named = open_named(args.pid.iter().flat_map(|pids| &pids.0)).await?;
    let targets = if args.all { args.max_processes } else { named.len().try_into()? };
    let options = args.tracing.options(Capacity { targets, threads: MAX_THREADS });
    let mut collector = Collector::start(Options { on_standby: true, ..options })?;
    for target in named {
        let is_watched = watch(target, &mut collector, &mut fleet)?;
        fleet.exporter.unwatched.failed += usize::from(!is_watched);
    }
    let mut discovery = args.all.then(|| discovery::spawn(targets.into())).transpose()?;
    let mut scrapes = http::spawn(listener);
    let mut announced = false;
    let mut has_looked = !args.all;
    loop {
        if has_looked && !std::mem::replace(&mut announced, true) {
            announce(collector.pids().count(), args.all, address)?;
        }
        tokio::select! {
            () = collector.wait() => {}
            () = signals.next() => break,
            Some(scrape) = scrapes.recv(), if announced => {
                // It fails if the client has gone.
                _ = scrape.send(fleet.page(collector.now())?);
            }
            Some(news) = async { discovery.as_mut()?.recv().await } => match news? {
                News::Found(target, answer) => _ = answer.send(watch(*target, &mut collector, &mut fleet)?),
                News::Scanned(unwatched) => (fleet.exporter.unwatched, has_looked) = (unwatched, true),
            }
        }
        collector.collect(&mut fleet.sink())?;
        if fleet.take_new_stalls() {
            collector.look_closer();
        }
        for (pid, refusal) in collector.take_refusals() {
            if args.all {
                // The discovery takes it from here.
                collector.release(pid, Ending::Interrupted, &mut fleet.sink())?;
            } else {
                log::warn!("after an exec: {refusal}");
            }
        }
    }
    // A recording that is due is saved at its process's `End`.
    let mut last: Vec<_> = collector.pids().collect();
    last.retain(|pid| fleet.has_recording_due(*pid));
    last.into_iter()
        .try_for_each(|pid| collector.release(pid, Ending::Interrupted, &mut fleet.sink()))
}

async fn listen(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).await.map_err(|error| {
        let remedy = match error.kind() {
            io::ErrorKind::AddrInUse => "is gmp-probe serving already? --listen takes another port",
            _ => "--listen takes another address",
        };
        anyhow!("cannot listen on {address}: {error}; {remedy}")
    })
}

/// Those that cannot be traced are left out with a warning, unless that leaves none.
async fn open_named(pids: impl Iterator<Item = &Pid>) -> Result<Vec<Target>> {
    let (mut targets, mut refusals) = (Vec::<Target>::new(), Vec::new());
    for &pid in pids {
        match async { open_once_started(Process::open(pid)?).await }.await {
            Ok(target) if targets.iter().any(|it| it.process().pid() == target.process().pid()) => {
            }
            Ok(target) => targets.push(target),
            Err(refusal) => refusals.push(anyhow::Error::from(refusal)),
        }
    }
    let fatal = refusals.pop_if(|_| targets.is_empty());
    refusals.iter().for_each(|refusal| log::warn!("{refusal:#}"));
    fatal.map_or(Ok(targets), Err)
}

/// Returns whether it is watched. Fails only if the collector does: a process that cannot be watched is left out.
fn watch(target: Target, collector: &mut Collector, fleet: &mut Fleet) -> Result<bool> {
    let process = target.process().clone();
    let watching = collector.watch(target, &mut fleet.sink());
    let is_watched = watching.is_ok();
    if let Err(error) = watching.with_context(|| format!("cannot trace pid {}", process.pid()))
        && process.is_alive()
    {
        log::warn!("{error:#}");
    }
    collector.collect(&mut fleet.sink())?;
    Ok(is_watched)
}

fn announce(watched: usize, all: bool, address: SocketAddr) -> Result<()> {
    ensure!(all || watched > 0, "none of the processes can be watched");
    let watched = counted(watched, "Go process");
    let later = if all { " and any that start" } else { "" };
    say!("Watching {watched}{later}; metrics are at http://{address}/metrics");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_stays_on_loopback_unless_it_says_otherwise() {
        let parsed = |text| parse_address(text).map(|address| address.to_string());
        assert_eq!(parsed("9100").unwrap(), "127.0.0.1:9100");
        assert_eq!(parsed("127.0.0.2").unwrap(), "127.0.0.2:19467");
        assert_eq!(parsed("[::1]:1").unwrap(), "[::1]:1");
        assert_eq!(parsed("99999"), Err("a port is at most 65535"));
        assert_eq!(parsed(":9100").unwrap(), "0.0.0.0:9100");
    }

    #[test]
    fn pids_come_as_pidof_and_pgrep_print_them() {
        assert_eq!(parse_pids("1 2,3\n"), Ok(Pids(vec![Pid(1), Pid(2), Pid(3)])));
        assert!(parse_pids("").is_err() && parse_pids("1,x").is_err());
    }
}
