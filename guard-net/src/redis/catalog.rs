//! Reads from Redis's INFO which keyspaces hold keys.

use std::collections::BTreeMap;
use std::convert::Infallible;

use bstr::ByteSlice;
use guard_policy::databases::sql::Dialect;
use guard_policy::databases::{Catalog, FullName, Located, Object};
use guard_protocol::relay::Upstream;

pub struct Keyspaces {
    server: String,
    /// It has those that are not empty. Without it, all count as the person's.
    counts: Option<BTreeMap<String, usize>>,
}

impl Keyspaces {
    pub fn unknown(upstream: &Upstream) -> Self {
        Self { server: upstream.to_string(), counts: None }
    }

    pub fn read(info: &[u8]) -> Option<Self> {
        let info = info.to_str_lossy();
        let count = |line: &str| {
            let (number, rest) = line.strip_prefix("db")?.split_once(":keys=")?;
            Some((
                number.to_owned(),
                rest.split(',').next()?.parse().ok().filter(|keys| *keys > 0)?,
            ))
        };
        let server = info.lines().find_map(|line| line.strip_prefix("run_id:"))?.to_owned();
        Some(Self {
            server,
            counts: Some(info.split_once("# Keyspace")?.1.lines().filter_map(count).collect()),
        })
    }

    pub fn count_in(&self, keyspace: &str) -> Option<usize> {
        self.counts.as_ref()?.get(keyspace).copied()
    }
}

impl Catalog for Keyspaces {
    type Error = Infallible;

    fn database_of(&mut self, object: &Object) -> Result<FullName, Infallible> {
        let number =
            if let Object::Database(number) = object { Some(number.clone()) } else { None };
        Ok([self.server.clone()].into_iter().chain(number).collect())
    }

    fn locate(&mut self, object: &Object) -> Result<Located, Infallible> {
        Ok(Located { name: self.database_of(object)?, exists: true })
    }

    fn parts_of(&mut self, object: &Object, name: &FullName) -> Result<Vec<FullName>, Infallible> {
        Ok(match (object, &self.counts) {
            (Object::Server, Some(counts)) => {
                counts.keys().map(|number| vec![self.server.clone(), number.clone()]).collect()
            }
            _ => vec![name.clone()],
        })
    }

    fn has_data(&mut self, part: &FullName) -> Result<bool, Infallible> {
        Ok(self
            .counts
            .as_ref()
            .zip(part.get(1))
            .is_none_or(|(counts, number)| counts.contains_key(number)))
    }

    fn code_of(&mut self, _: &str) -> Result<(Vec<u8>, Dialect), Infallible> {
        Ok(Default::default())
    }
}
