//! The detail layer: the futex hooks, and uprobes in each target.

use super::programs::{FUTEX_HOOKS, Link, Programs, UPROBE_HOOKS};
use crate::target::Target;
use anyhow::Result;
use gmp_probe_common::{ids::Pid, kinds::Hook};
use std::thread::{self, JoinHandle};

pub const UPROBE_NEEDS: &str =
    "Uprobes need a kernel with CONFIG_UPROBE_EVENTS, and on recent kernels CAP_SYS_ADMIN.";

struct Attachment {
    hook: Hook,
    /// None for a hook that serves all processes.
    pid: Option<Pid>,
    /// The kernel must step over the probed instruction, which takes a second trap.
    steps: bool,
    link: Link,
}

#[derive(Default)]
pub struct DetailLayer {
    wanted: bool,
    attachments: Vec<Attachment>,
    detaching: Vec<JoinHandle<()>>,
}

impl DetailLayer {
    pub fn attach<'a>(
        &mut self,
        programs: &mut Programs,
        targets: impl IntoIterator<Item = &'a Target>,
    ) {
        self.wanted = true;
        for hook in FUTEX_HOOKS {
            let link = programs.attach_tracepoint(hook);
            self.keep(link.map(|link| Attachment { hook, pid: None, steps: false, link }));
        }
        targets.into_iter().for_each(|target| self.follow(programs, target));
    }

    /// Places a target's uprobes, if the layer is on.
    pub fn follow(&mut self, programs: &mut Programs, target: &Target) {
        if !self.wanted {
            return;
        }
        let sites = match target.probe_sites() {
            Ok(sites) => [sites.stopm, sites.startm, sites.handoffp],
            Err(error) => return self.keep(Err(error.into())),
        };
        let mut refusal = None;
        for (hook, site) in UPROBE_HOOKS.into_iter().zip(sites) {
            let (pid, steps) = (Some(target.process().pid()), !site.kernel_emulates);
            match programs.attach_uprobe(hook, target, site.file_offset) {
                Ok(link) => self.attachments.push(Attachment { hook, pid, steps, link }),
                Err(error) => refusal = refusal.or(Some(error)),
            }
        }
        // A process that is exiting has no name, and needs no warning.
        if let Some(error) = refusal.filter(|_| target.process().name_now().is_some()) {
            log::warn!(
                "{error:#}; wakes will show fewer steps, and verdicts stand. {UPROBE_NEEDS}"
            );
        }
    }

    fn keep(&mut self, attachment: Result<Attachment>) {
        match attachment {
            Ok(attachment) => self.attachments.push(attachment),
            Err(error) => log::warn!("{error:#}; carrying on without it, which changes no verdict"),
        }
    }

    pub fn unfollow(&mut self, pid: Pid) {
        let own = self.attachments.extract_if(.., |it| it.pid == Some(pid));
        let links: Vec<_> = own.map(|it| it.link).collect();
        self.discard(links);
    }

    pub fn detach(&mut self) {
        self.wanted = false;
        let links: Vec<_> = self.attachments.drain(..).map(|it| it.link).collect();
        self.discard(links);
    }

    /// Each link waits for the kernel's grace periods, so each gets a thread: the waits then overlap,
    /// and the ring is drained meanwhile.
    pub fn discard(&mut self, links: Vec<Link>) {
        self.detaching.retain(|thread| !thread.is_finished());
        // If no thread can be had, the link is dropped here with the closure.
        let spawned = links.into_iter().map(|link| thread::Builder::new().spawn(|| drop(link)));
        self.detaching.extend(spawned.flatten());
    }

    /// Returns once the targets' text is as it was.
    pub fn finish(&mut self) {
        self.detach();
        self.detaching.drain(..).for_each(|thread| drop(thread.join()));
    }

    pub fn hooks(&self) -> impl Iterator<Item = Hook> {
        self.attachments.iter().map(|it| it.hook)
    }

    pub fn steps_over(&self, hook: Hook) -> bool {
        self.attachments.iter().any(|it| it.hook == hook && it.steps)
    }
}
