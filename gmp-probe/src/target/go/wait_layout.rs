//! Where the runtime keeps what parked goroutines wait for.

use super::{BinaryError, GoBinary, RuntimeStruct};
use gmp_probe_common::{ids::Address, layout::Offset};

#[derive(Clone, Copy, Debug)]
pub struct WaitLayout {
    /// `g.waiting`: a list of `sudog`s, one for each channel.
    pub g_waiting: Offset,
    /// `g._defer`: the deferred calls that the compiler did not put in line.
    pub g_defer: Offset,
    pub sudog_channel: Offset,
    pub sudog_waitlink: Offset,
    /// The two children of a semaphore's first waiter, in the tree of its root.
    pub sudog_children: [Offset; 2],
    pub channel_capacity: Offset,
    pub channel_element_bytes: Offset,
    pub channel_first_sender: Offset,
    /// The first and the last.
    pub channel_receivers: [Offset; 2],
    pub defer_sp: Offset,
    pub defer_closure: Offset,
    pub defer_link: Offset,
    /// The goroutine that ended last on a P, whose `g` is the next to be used.
    pub p_free_goroutine: Offset,
    /// `runtime.semtable`, if it was found.
    pub semaphores: Option<Address>,
}

impl GoBinary {
    pub fn wait_layout(&self) -> Result<WaitLayout, BinaryError> {
        let (g, p) = (self.fields(RuntimeStruct::G)?, self.fields(RuntimeStruct::P)?);
        let channel = self.fields(RuntimeStruct::Channel)?;
        let (sudog, defer) = (g.pointee("waiting", "sudog")?, g.pointee("_defer", "_defer")?);
        Ok(WaitLayout {
            g_waiting: g.offset("waiting")?,
            g_defer: g.offset("_defer")?,
            // Go 1.26 keeps the pointer twice, once hidden from the collector.
            sudog_channel: sudog.offset("c.maybeTraceablePtr.vu").or_else(|_| sudog.offset("c"))?,
            sudog_waitlink: sudog.offset("waitlink")?,
            sudog_children: [sudog.offset("prev")?, sudog.offset("next")?],
            channel_capacity: channel.offset("dataqsiz")?,
            channel_element_bytes: channel.offset("elemsize")?,
            channel_first_sender: channel.offset("sendq.first")?,
            channel_receivers: [channel.offset("recvq.first")?, channel.offset("recvq.last")?],
            defer_sp: defer.offset("sp")?,
            defer_closure: defer.offset("fn")?,
            defer_link: defer.offset("link")?,
            p_free_goroutine: p.offset("gFree")?,
            semaphores: self
                .variables_in("runtime.semrelease1")
                .ok()
                .and_then(|it| it.first().copied()),
        })
    }
}
