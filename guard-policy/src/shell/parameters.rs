//! The values of `~`, `$name` and `${…}`.

use brush_parser::word::{Parameter, ParameterExpr, SpecialParameter, TildeExpr};
use bstr::BString;

use super::Shell;
use super::words::unknown;
use crate::Error;
use crate::bytes::{UNKNOWN, path_bytes, wildcard};

/// Trimming tries the pattern at every length, so a longer value becomes unknown.
const LONGEST_TRIMMED: usize = 1024;

#[derive(Clone, Copy)]
enum End {
    Prefix,
    Suffix,
}

impl Shell<'_> {
    pub(super) fn tilde(&self, tilde: &TildeExpr) -> BString {
        match tilde {
            TildeExpr::Home => self.variable("HOME").unwrap_or_else(unknown),
            TildeExpr::UserHome(user) if user == "root" => "/root".into(),
            TildeExpr::UserHome(user) => format!("/home/{user}").into(),
            TildeExpr::WorkingDir => path_bytes(&self.state.cwd).to_owned(),
            _ => unknown(),
        }
    }

    pub(super) fn variable(&self, name: &str) -> Option<BString> {
        match self.state.variables.get(name) {
            Some(values) => values.first().cloned(),
            None if name == "PWD" => Some(path_bytes(&self.state.cwd).to_owned()),
            None => self.context.caller.env(name),
        }
    }

    /// `None` if it is not set, as far as is known.
    fn values(&mut self, parameter: &Parameter) -> Result<Option<Vec<BString>>, Error> {
        if let Parameter::NamedWithIndex { index, .. } = parameter {
            self.look_inside(index)?;
        }
        let positional = &self.state.positional;
        Ok(match parameter {
            Parameter::Named(name) => self.variable(name).map(|value| vec![value]),
            Parameter::NamedWithAllIndices { name, .. } => self.state.variables.get(name).cloned(),
            Parameter::Positional(at) => {
                positional.get(*at as usize).map(|value| vec![value.clone()])
            }
            Parameter::Special(SpecialParameter::AllPositionalParameters { .. }) => {
                Some(positional.get(1..).unwrap_or_default().to_vec())
            }
            _ => Some(vec![unknown()]),
        })
    }

    /// `source` is the expansion as it was written.
    pub(super) fn parameter(
        &mut self,
        expression: &ParameterExpr,
        source: &str,
    ) -> Result<Vec<BString>, Error> {
        Ok(match expression {
            // The shell that runs the text may have variables that this process has not.
            ParameterExpr::Parameter { parameter, indirect: false } => {
                self.values(parameter)?.unwrap_or_else(|| vec![unknown()])
            }
            ParameterExpr::IndicateErrorIfNullOrUnset {
                parameter,
                indirect: false,
                error_message,
                ..
            } => {
                self.look_inside(error_message.as_deref().unwrap_or(""))?;
                self.values(parameter)?.unwrap_or_else(|| vec![unknown()])
            }
            ParameterExpr::UseDefaultValues {
                parameter, indirect: false, default_value, ..
            }
            | ParameterExpr::AssignDefaultValues {
                parameter,
                indirect: false,
                default_value,
                ..
            } => {
                let (default, values) =
                    (default_value.as_deref().unwrap_or(""), self.values(parameter)?);
                match values.filter(|values| values.iter().any(|value| !value.is_empty())) {
                    // An unknown value may be empty.
                    Some(values)
                        if values
                            .iter()
                            .flat_map(|value| value.iter())
                            .all(|byte| *byte == UNKNOWN) =>
                    {
                        self.look_inside(default).map(|()| values)?
                    }
                    Some(values) => values,
                    None => vec![self.expand_whole(default, false)?],
                }
            }
            ParameterExpr::RemoveSmallestSuffixPattern { parameter, indirect: false, pattern } => {
                self.trimmed(parameter, pattern, End::Suffix, false)?
            }
            ParameterExpr::RemoveLargestSuffixPattern { parameter, indirect: false, pattern } => {
                self.trimmed(parameter, pattern, End::Suffix, true)?
            }
            ParameterExpr::RemoveSmallestPrefixPattern { parameter, indirect: false, pattern } => {
                self.trimmed(parameter, pattern, End::Prefix, false)?
            }
            ParameterExpr::RemoveLargestPrefixPattern { parameter, indirect: false, pattern } => {
                self.trimmed(parameter, pattern, End::Prefix, true)?
            }
            _ => {
                self.look_inside(source.strip_prefix('$').unwrap_or(source))?;
                vec![unknown()]
            }
        })
    }

    /// Expands `${name%.txt}` and the other forms that cut an end off.
    fn trimmed(
        &mut self,
        parameter: &Parameter,
        pattern: &Option<String>,
        end: End,
        longest: bool,
    ) -> Result<Vec<BString>, Error> {
        let pattern =
            self.nested(|shell| shell.expand_whole(pattern.as_deref().unwrap_or(""), false))?;
        let trim = |value: BString| {
            if value.len() > LONGEST_TRIMMED
                || value.contains(&UNKNOWN)
                || pattern.contains(&UNKNOWN)
            {
                return unknown();
            }
            let parts = |length: usize| match end {
                End::Prefix => (&value[..length], &value[length..]),
                End::Suffix => (&value[value.len() - length..], &value[..value.len() - length]),
            };
            let mut cuts = (0..=value.len()).map(parts).filter(|(cut, _)| wildcard(&pattern, cut));
            let cut = if longest { cuts.next_back() } else { cuts.next() };
            cut.map_or_else(|| value.clone(), |(_, kept)| kept.into())
        };
        Ok(self
            .values(parameter)?
            .unwrap_or_else(|| vec![unknown()])
            .into_iter()
            .map(trim)
            .collect())
    }
}
