//! What a chain means, and what to try.

use super::blame::Blame;
use crate::{
    event::goroutines::Doing,
    model::{Kind, goroutines::Bottleneck},
    report::ChainLink,
};

pub const ECHO: &str =
    "The process as a whole was held up for about as long, which makes any wait longer.";

pub fn summary(
    bottleneck: &Bottleneck,
    blame: &Blame,
    chain: &[ChainLink],
    has_bystanders: bool,
) -> String {
    let are_requests = has_bystanders || bottleneck.lasting_in_requests * 2.0 >= bottleneck.lasting;
    let root = chain.last().map(|link| &link.occupied);
    let place = root.and_then(|root| root.endpoint());
    let holder = root.filter(|_| blame.chain.is_some()).and_then(|root| {
        Some(match root.doing {
            Doing::Running => "computing".into(),
            Doing::Runnable => "waiting for a CPU".into(),
            Doing::Sleep => "sleeping".into(),
            Doing::Reply | Doing::Transmit => {
                format!("waiting for {}", place.unwrap_or("the network"))
            }
            Doing::PipeWrite => "writing to a full pipe".into(),
            Doing::File => "waiting for the disk".into(),
            Doing::CCall => "in a C call".into(),
            _ => return None::<String>,
        })
    });
    let whose = |holders: &str| {
        holder.as_ref().map(|doing| format!(" whose {holders} {doing}")).unwrap_or_default()
    };
    let kind = bottleneck.kind();
    let plain = crate::diagnose::advice::summary(kind);
    let sentence = match (kind, bottleneck.doing) {
        (Kind::Deadlock, _) if blame.is_abandoned => {
            "Goroutines wait for a lock that nobody is going to unlock".into()
        }
        (Kind::Deadlock, _) => return plain.into(),
        (Kind::LockContention, _) => format!("{plain}{}", whose("holder was")),
        (Kind::PoolExhausted, _) if blame.is_abandoned => {
            format!("{plain} that has leaked all it had")
        }
        (Kind::PoolExhausted, _) => format!("{plain}{}", whose("users were")),
        (Kind::ChannelBacklog, _) => format!("{plain}{}", whose("receivers were")),
        (_, Doing::Reply) if let Some(peer) = place => {
            format!("Goroutines waited for replies from {peer}")
        }
        (_, Doing::Transmit) => {
            format!("Goroutines waited to connect or write to {}", place.unwrap_or("a peer"))
        }
        (_, Doing::PipeWrite) => "Goroutines waited to write to a full pipe".into(),
        _ => plain.into(),
    };
    if are_requests { sentence.replacen("Goroutines", "Requests", 1) } else { sentence }
}

pub fn evidence(bottleneck: &Bottleneck, blame: &Blame, has_bystanders: bool) -> Vec<String> {
    let sentence = match bottleneck.kind() {
        Kind::Deadlock if blame.is_abandoned => {
            "Every goroutine was examined, and none has an Unlock of this lock ahead of it: an Unlock is missing."
        }
        Kind::PoolExhausted if blame.is_abandoned => {
            "Every goroutine was examined, and none is going to give a connection or slot back: they have been leaked."
        }
        Kind::LockContention | Kind::PoolExhausted | Kind::ChannelBacklog
            if blame.suspects.is_empty() =>
        {
            "No holder is named, because none could be confirmed for most of the waiting."
        }
        Kind::SlowFileIo if has_bystanders => {
            "The requests were parked while these calls were slow. That they wait for them is inferred from the timing."
        }
        _ => return Vec::new(),
    };
    vec![sentence.into()]
}

pub fn remedies(kind: Kind, blame: &Blame, chain: &[ChainLink]) -> Vec<String> {
    let root = chain.last().map(|link| link.occupied.doing);
    let known_root = root.filter(|_| blame.chain.is_some());
    let is_http = chain.first().is_some_and(|victim| victim.occupied.peer.is_some());
    let has = |doing| chain.iter().skip(1).any(|link| link.occupied.doing == doing);
    let reads_twice = chain
        .last()
        .and_then(|link| link.call.as_ref())
        .is_some_and(|call| call.ends_with("RLock"));
    let first = match kind {
        Kind::Deadlock if blame.is_abandoned => {
            "Look for a path that returns or panics with this lock held, and put `defer Unlock()` straight after each Lock. Only a restart frees it."
        }
        Kind::Deadlock if has(Doing::Pool) => {
            "Do not ask the pool for a second connection or slot while holding one: pass the first along, or release it."
        }
        Kind::Deadlock if has(Doing::Send) || has(Doing::Receive) || has(Doing::WaitGroup) => {
            "Release the lock before using the channel or waiting for other goroutines. Only a restart frees them."
        }
        Kind::Deadlock if reads_twice || chain.len() == 2 => {
            "Do not take a lock again while holding it, even for reading. Only a restart frees it."
        }
        Kind::Deadlock => {
            "Take these locks in the same order everywhere, or release one before taking the next. Only a restart frees them."
        }
        Kind::LockContention => match known_root {
            Some(Doing::Running) => {
                "Do the computing outside the lock and swap the result in under it, or split the lock."
            }
            Some(Doing::Runnable | Doing::Runtime) => {
                "The holder was waiting to run: give the process more CPU, or take the lock less often."
            }
            Some(Doing::Reply | Doing::Transmit) => {
                "Make the call outside the lock, and give it a timeout."
            }
            Some(Doing::PipeWrite) => PIPE,
            Some(Doing::File) => {
                "Write and sync outside the lock, or hand that to one goroutine through a buffer."
            }
            Some(_) => "Release the lock before waiting, and take it again afterwards.",
            None => {
                "Shorten what is done under this lock, or split it. Go's mutex profile shows who unlocks it."
            }
        },
        Kind::PoolExhausted if blame.is_abandoned => {
            "Look for rows that are not closed, a transaction that is neither committed nor rolled back, or a slot that is not released. A larger pool only delays this."
        }
        Kind::PoolExhausted if is_http => {
            "Raise the transport's MaxConnsPerHost, or make the calls to this host shorter."
        }
        Kind::PoolExhausted if known_root == Some(Doing::Running) => {
            "Make the culprit's work cheaper, or raise the limit if there are CPUs to spare."
        }
        Kind::PoolExhausted => {
            "Make the culprit give its connection or slot back sooner, or give it a pool of its own. Otherwise raise the limit: for database/sql, SetMaxOpenConns."
        }
        Kind::ChannelBacklog => {
            "Add receivers, or give the slow jobs a queue of their own. A larger buffer helps only with bursts."
        }
        Kind::SlowPeer => {
            "Look at that peer next. If these calls are long polls or streams, nothing is wrong."
        }
        _ if root == Some(Doing::PipeWrite) => PIPE,
        _ => DISK,
    };
    let second = (kind != Kind::SlowFileIo && known_root == Some(Doing::File)).then_some(DISK);
    [first].into_iter().chain(second).map(String::from).collect()
}

const PIPE: &str = "Whatever reads this pipe has stopped or is too slow; for a log, that is the log's collector. Fix it, or write through a buffer that drops lines when full.";
const DISK: &str = "Check the disk's latency with `iostat -x`, and the I/O limits of the cgroup and the volume. Sync less often, or move the files to a faster disk.";
