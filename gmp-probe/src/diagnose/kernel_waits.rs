//! What threads waited for in the kernel, from the stacks of their long sleeps.

use crate::{
    event::{Event, Stack, What},
    model::{
        Kind, Model,
        goroutines::{Tally, classes, site},
    },
    report::Finding,
};

/// By the start of a function's name. The first that is anywhere on the stack decides.
const MEANINGS: [(&[&str], &str); 9] = [
    (
        &["mem_cgroup_handle_over_high", "__mem_cgroup_handle_over_high"],
        "the cgroup's memory.high to let it go on",
    ),
    (&["try_to_free_", "do_try_to_free_", "shrink_", "reclaim_throttle"], "memory to be reclaimed"),
    (&["do_swap_page", "swapin_"], "a page to come back from swap"),
    (&["lock_mm_and_find_vma", "mmap_", "vm_mmap_pgoff"], "the lock of the address space"),
    (
        &["balance_dirty_pages", "rq_qos_wait", "blkcg_maybe_throttle", "wbt_wait"],
        "a throttle on the disk",
    ),
    (
        &["jbd2_", "wait_transaction_locked", "xlog_", "xfs_log_force", "btrfs_sync_log"],
        "the file system's journal",
    ),
    (&["filemap_fault"], "a page of a mapped file to be read"),
    (
        &[
            "folio_wait_writeback",
            "wait_on_page_writeback",
            "submit_bio_wait",
            "blkdev_issue_flush",
        ],
        "the disk to finish a write",
    ),
    (&["folio_wait_bit", "wait_on_page_bit", "io_schedule"], "the disk"),
];

#[derive(Clone, PartialEq, Eq, Hash)]
struct Sleep {
    /// Where the program was, if that was seen.
    from: Option<Stack>,
    functions: Box<[String]>,
}

#[derive(Default)]
pub struct KernelWaits(Tally<Sleep, 256>);

impl KernelWaits {
    #[inline]
    pub fn note(&mut self, event: &Event, model: &Model) {
        if let What::KernelStack { tid, functions } = &event.what
            && let Some(thread) = model.threads().get(*tid)
        {
            let sleep = Sleep { from: thread.stack.clone(), functions: functions.clone() };
            self.0.add(sleep, (event.at - thread.since).as_secs_f64());
        }
    }

    /// Adds where the thread at the root of `finding` mostly slept, if it did.
    pub fn explain(&self, finding: &mut Finding) {
        let root = finding
            .chain
            .last()
            .map(|link| &link.waits_at)
            .or(finding.culprit.as_ref().and_then(|it| it.frame()));
        let is_of_it = |(sleep, _): &(&Sleep, f64)| match (&sleep.from, root) {
            (Some(from), Some(root)) => {
                [from.culprit(), site(from)].iter().any(|it| it.function == root.function)
            }
            _ => finding.kind == Kind::MemoryPressure,
        };
        let is_asleep = finding.kind.is_hold()
            || finding.kind.is_of_goroutines()
            || finding.kind == Kind::MemoryPressure;
        let sleeps = classes(self.0.iter().filter(is_of_it), |sleep| meaning(&sleep.functions));
        if let Some(Sleep { functions, .. }) =
            sleeps.first().filter(|_| is_asleep).map(|it| it.example)
        {
            finding.kernel_stack = functions.to_vec();
            finding.evidence.extend(
                meaning(functions).map(|it| format!("In the kernel, the wait was for {it}.")),
            );
        }
    }
}

/// None for a kernel without symbols, whose stacks are only addresses.
fn meaning(functions: &[String]) -> Option<&'static str> {
    let has = |start: &&str| functions.iter().any(|function| function.starts_with(start));
    MEANINGS.iter().find(|(starts, _)| starts.iter().any(has)).map(|(_, meaning)| *meaning)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reason_for_a_wait_counts_before_the_wait_itself() {
        let means = |stack: &str| meaning(&stack.split(' ').map(String::from).collect::<Vec<_>>());
        assert_eq!(
            means("folio_wait_bit_common shrink_folio_list filemap_fault"),
            Some("memory to be reclaimed")
        );
        assert_eq!(means("jbd2_log_wait_commit ext4_sync_file"), Some("the file system's journal"));
        assert_eq!(means("io_schedule rq_qos_wait submit_bio"), Some("a throttle on the disk"));
        assert_eq!(
            means("rwsem_down_read_slowpath lock_mm_and_find_vma"),
            Some("the lock of the address space")
        );
        assert_eq!(means("0xffffffff81000000 0xffffffff81000100"), None);
    }
}
