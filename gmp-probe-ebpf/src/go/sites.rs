//! Remembers what a stack walk found, by the depth of the thread's stack. The runtime parks and
//! wakes threads from few places, each at its own depth, and the walks are a quarter of our cost.

use crate::maps;
use gmp_probe_common::{
    ids::Address,
    maps::{Site, Sites},
};

/// Two places can have the same depth, so one answer in this many is checked by a walk.
const CHECK_EVERY: u8 = 16;

#[inline(always)]
fn slot(sites: &mut Sites, sp: Address) -> Option<&mut Site> {
    let index = ((sp.0 >> 3) ^ (sp.0 >> 5) ^ (sp.0 >> 7)) as usize % sites.len();
    maps::element(sites, index)
}

/// Which of `values` the walks at this depth have all found. None calls for a walk.
#[inline(always)]
pub fn recall<T: Copy>(sites: &mut Sites, sp: Address, values: &[T]) -> Option<T> {
    let site = slot(sites, sp).filter(|site| site.sp == sp.0 as u32 && site.disagreements == 0)?;
    site.uses = site.uses.wrapping_add(1);
    values.get(usize::from(site.value)).copied().filter(|_| !site.uses.is_multiple_of(CHECK_EVERY))
}

#[inline(always)]
pub fn note(sites: &mut Sites, sp: Address, value: u8) {
    let Some(site) = slot(sites, sp) else { return };
    let disagreements = site.disagreements.saturating_add((site.value != value).into());
    site.disagreements = if site.sp == sp.0 as u32 { disagreements } else { 0 };
    (site.sp, site.value) = (sp.0 as u32, value);
}
