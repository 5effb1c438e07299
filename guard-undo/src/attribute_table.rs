//! Stores the attributes of many paths, each distinct set once.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::attributes::Attributes;
use crate::path_state::PathState;

/// The attributes of a list of states. The stored form of a state has no place for them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct AttributeTable {
    distinct: Vec<Attributes>,
    /// For each state, its place in `distinct`.
    places: Vec<Option<usize>>,
}

impl AttributeTable {
    /// Collects the states' attributes.
    pub fn of<'a>(states: impl Iterator<Item = &'a PathState>) -> Self {
        let (mut table, mut seen) = (Self::default(), HashMap::new());
        for state in states {
            let place = state.attributes.as_deref().map(|attributes| {
                *seen.entry(attributes).or_insert_with(|| {
                    table.distinct.push(attributes.clone());
                    table.distinct.len() - 1
                })
            });
            table.places.push(place);
        }
        table
    }

    /// Gives the same states, in the same order, their attributes back.
    pub fn apply<'a>(self, states: impl Iterator<Item = &'a mut PathState>) {
        let distinct: Vec<_> = self.distinct.into_iter().map(Arc::new).collect();
        for (state, place) in states.zip(self.places) {
            state.attributes = place.and_then(|place| distinct.get(place).cloned());
        }
    }
}
