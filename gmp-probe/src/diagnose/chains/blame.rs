//! Which holder to name for a bottleneck, if any.

use crate::{
    event::Frame,
    model::goroutines::{Bottleneck, Chain, End, Link, classes},
};
use std::sync::Arc;

/// With holders found for less of the waiting than this, the main one may be among the unseen.
const LEAST_EXPLAINED: f64 = 0.5;
const SUSPECTS_SHOWN: usize = 5;

pub struct Accused<'a> {
    pub frame: &'a Arc<Frame>,
    pub link: &'a Link,
    pub share: f64,
}

#[derive(Default)]
pub struct Blame<'a> {
    /// The culprit and the runners-up.
    pub suspects: Vec<Accused<'a>>,
    /// The usual way from the victims, through the culprit, to the root.
    pub chain: Option<&'a Chain>,
    /// Every goroutine was examined, and none is going to release what is waited for.
    pub is_abandoned: bool,
}

impl<'a> Blame<'a> {
    pub fn of(bottleneck: &'a Bottleneck) -> Self {
        let doing = bottleneck.doing;
        if let Some(chain) = &bottleneck.deadlock {
            let is_abandoned = chain.end == End::Abandoned;
            let first =
                chain.culprit(doing).map(|(link, frame)| Accused { frame, link, share: 1.0 });
            return Self { suspects: Vec::from_iter(first), chain: Some(chain), is_abandoned };
        }
        if !doing.is_queueing() {
            let total = bottleneck.victims.total();
            let calls = classes(bottleneck.victims.iter(), |link| &link.frame).into_iter();
            let suspects = calls.map(|it| Accused {
                frame: &it.example.frame,
                link: it.example,
                share: it.weight / total,
            });
            return Self { suspects: suspects.take(SUSPECTS_SHOWN).collect(), ..Self::default() };
        }

        let culprit = |chain: &'a Chain| chain.culprit(doing).map(|(_, frame)| &frame.function);
        let named = bottleneck.chains.iter().filter(|(chain, _)| culprit(chain).is_some());
        let explained: f64 = named.clone().map(|(_, weight)| weight).sum();
        if explained < bottleneck.lasting * LEAST_EXPLAINED {
            let abandoned = bottleneck.chains.iter().filter(|(chain, _)| chain.links.is_empty());
            let is_abandoned =
                bottleneck.is_abandoned && abandoned.map(|(_, it)| it).sum::<f64>() > explained;
            return Self { is_abandoned, ..Self::default() };
        }
        let usual = |function| {
            let own = named.clone().filter(move |(chain, _)| culprit(chain) == function);
            let root =
                |chain: &'a Chain| chain.links.last().map(|link| (link.doing, &link.endpoint));
            let commonest = root(classes(own.clone(), root).first()?.example);
            let alike = own.filter(|(chain, _)| root(chain) == commonest);
            Some(classes(alike, |chain| chain.links.last().map(Link::site)).first()?.example)
        };
        let holders = classes(named.clone(), culprit);
        let suspects = holders.iter().take(SUSPECTS_SHOWN).filter_map(|class| {
            let (link, frame) = usual(culprit(class.example))?.culprit(doing)?;
            Some(Accused { frame, link, share: class.weight / explained })
        });
        let chain = holders.first().and_then(|class| usual(culprit(class.example)));
        Self { suspects: suspects.collect(), chain, is_abandoned: false }
    }
}
