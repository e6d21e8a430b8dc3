//! Rewrites recordings in place, without what they say of the machine that made them.
//! `cargo xtask record` runs it.

use anyhow::Result;
use gmp_probe::{
    event::{Event, Frame, Stack, What},
    recording::{self, Reader, Window},
};
use std::{
    fs::{self, File, Permissions},
    os::unix::fs::PermissionsExt,
    sync::Arc,
};

fn main() -> Result<()> {
    for path in std::env::args_os().skip(1) {
        let reader = Reader::open(File::open(&path)?)?;
        let (criteria, mut events) = (reader.criteria(), Vec::new());
        reader.replay(Window::default(), |event| events.push(anonymise(event.clone())))?;
        recording::write(File::create(&path)?, criteria, events)?;
        fs::set_permissions(&path, Permissions::from_mode(0o644))?;
    }
    Ok(())
}

fn anonymise(mut event: Event) -> Event {
    match &mut event.what {
        What::Start(host) => (host.kernel, host.container) = ("6".into(), None),
        What::Quota(quota) => {
            quota.limit.iter_mut().for_each(|limit| limit.cgroup = "/limited".into())
        }
        What::Memory(state) => state.cgroup = "/limited".into(),
        What::Neighbours { sightings, .. } => {
            sightings.iter_mut().for_each(|it| {
                it.process.name =
                    format!("process-{}", it.process.pid.map_or(0, |pid| pid.0)).into()
            });
        }
        What::Sleep(sleep) | What::AsleepAtStart(sleep) => {
            sleep.stack.iter_mut().for_each(shorten_paths)
        }
        What::Wake(wake) => wake.stack.iter_mut().for_each(shorten_paths),
        What::Tick(tick) => tick.stack.iter_mut().for_each(shorten_paths),
        What::Waiter { stack, .. } => shorten_paths(stack),
        What::Goroutines(sample) => {
            for group in &mut sample.groups {
                shorten_paths(&mut group.stack);
                let is_path = |it: &&mut Arc<str>| it.starts_with('/');
                group
                    .endpoint
                    .iter_mut()
                    .filter(is_path)
                    .for_each(|path| *path = last_parts(path).into());
            }
        }
        _ => {}
    }
    event
}

/// Enough of a data file's path to tell what it is.
fn last_parts(path: &str) -> &str {
    &path[path.rmatch_indices('/').nth(2).map_or(0, |(at, _)| at)..]
}

fn shorten_paths(stack: &mut Stack) {
    let shorten = |frame: &Arc<Frame>| match frame.file.rsplit_once('/') {
        Some((_, name)) if frame.file.starts_with('/') => {
            Arc::new(Frame { file: name.into(), ..Frame::clone(frame) })
        }
        _ => frame.clone(),
    };
    *stack = Stack::new(stack.frames().iter().map(shorten).collect()).expect("it had frames");
}
