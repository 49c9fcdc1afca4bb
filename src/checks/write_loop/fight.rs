//! Counts how often a manager gets back the fields that another write took from it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::attribution::{SCALE, STATUS, Step};
use super::rate::{Burst, burst, trim};
use super::suspect::{FightShape, commonest};
use crate::config::{MAX_CHANGES, Rate};
use crate::k8s::control_plane::is_component;
use crate::model::Name;
use crate::model::time::Steady;

/// A field that is put back later than this was not defended. It is a request or a lock, which one
/// side sets and the other clears.
const AT_ONCE: Duration = Duration::from_secs(10);
const MAX_LOSSES: usize = 8;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Contest {
    pub losses: Vec<Loss>,
    pub undos: Vec<Undo>,
    /// The latest manager that was seen to drop fields of its own.
    pub self_remover: Option<Name>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Loss {
    pub manager: Name,
    /// `None` if the write only removed fields.
    pub taker: Option<Name>,
    pub at: Steady,
    /// A status changes its shape as things happen, so a field that comes back there proves nothing.
    pub is_routine: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Undo {
    pub at: Steady,
    pub restorer: Name,
    pub rival: Option<Name>,
    pub is_defence: bool,
    pub is_status: bool,
}

pub struct Fight {
    pub shape: FightShape,
    pub burst: Burst,
    pub managers: Vec<Name>,
    pub is_status: bool,
}

impl Contest {
    pub fn note(&mut self, step: &Step, at: Steady) {
        let writer = step.writer();
        // Autoscalers hand the replicas to one another. A fight over them is a rollout storm.
        if writer.is_some_and(|writer| writer.subresource == SCALE) {
            return;
        }
        if let Some(writer) =
            writer.filter(|writer| step.has_given_up && writer.subresource != STATUS)
        {
            self.self_remover = Some(writer.manager.clone());
        }
        if let Some(writer) = writer.filter(|_| step.has_gained)
            && let Some(position) =
                self.losses.iter().position(|loss| loss.manager == writer.manager)
        {
            let Loss { manager, taker, at: lost, is_routine } = self.losses.remove(position);
            let is_defence = !is_routine && at.since(lost) <= AT_ONCE;
            self.undos.push(Undo {
                at,
                restorer: manager,
                rival: taker,
                is_defence,
                is_status: is_routine,
            });
            trim(&mut self.undos, MAX_CHANGES as usize);
        }
        for loser in step.losers.iter().filter(|loser| loser.subresource != SCALE) {
            if writer
                .is_some_and(|writer| is_component(&writer.manager) && is_component(&loser.manager))
            {
                continue;
            }
            self.losses.retain(|loss| loss.manager != loser.manager);
            self.losses.push(Loss {
                manager: loser.manager.clone(),
                taker: writer.map(|writer| writer.manager.clone()),
                at,
                is_routine: loser.subresource == STATUS && !step.changed_generation,
            });
            trim(&mut self.losses, MAX_LOSSES);
        }
    }

    pub fn expire(&mut self, now: Steady, window: Duration) {
        self.losses.retain(|loss| now.since(loss.at) < window);
        self.undos.retain(|undo| now.since(undo.at) < window);
    }

    /// How many steps of a fight it holds.
    pub fn size(&self) -> usize {
        self.losses.len() + self.undos.len()
    }

    pub fn fight(&self, rate: Rate) -> Option<Fight> {
        if self.undos.len() < rate.changes as usize {
            return None;
        }
        let mut latest = self.undos.iter().rev().take(MAX_LOSSES);
        let mutual = latest.clone().find_map(|undo| self.mutual(undo, rate));
        mutual.or_else(|| latest.find_map(|undo| self.removal(&undo.restorer, rate)))
    }

    fn mutual(&self, undo: &Undo, rate: Rate) -> Option<Fight> {
        let mut managers = vec![undo.restorer.clone(), undo.rival.clone()?];
        managers.sort();
        let is_between_them = |other: &&Undo| {
            managers.contains(&other.restorer)
                && other.rival.as_ref().is_some_and(|rival| managers.contains(rival))
        };
        let undos: Vec<&Undo> = self.undos.iter().filter(is_between_them).collect();
        if commonest(undos.iter().map(|undo| &undo.restorer)).len() < 2 {
            return None;
        }
        let burst = burst(&undos.iter().map(|undo| undo.at).collect::<Vec<_>>(), rate)?;
        Some(Fight { shape: FightShape::Mutual, burst, managers, is_status: undo.is_status })
    }

    fn removal(&self, restorer: &Name, rate: Rate) -> Option<Fight> {
        let is_counted = |undo: &&Undo| {
            let may_be_itself =
                undo.rival.is_none() && self.self_remover.as_ref() == Some(restorer);
            undo.restorer == *restorer && undo.is_defence && !may_be_itself
        };
        let undos: Vec<&Undo> = self.undos.iter().filter(is_counted).collect();
        let burst = burst(&undos.iter().map(|undo| undo.at).collect::<Vec<_>>(), rate)?;
        let rivals = commonest(undos.iter().map(|undo| &undo.rival));
        let rival = rivals.into_iter().find_map(|(rival, _)| rival.clone());
        let managers = std::iter::once(restorer.clone()).chain(rival).collect();
        Some(Fight { shape: FightShape::Removal, burst, managers, is_status: false })
    }
}
