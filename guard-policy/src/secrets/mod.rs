//! The person's secrets: where they lie, which tools may read them, and how one is known in other text.

mod files;
mod known;
mod marking;
mod persons;
mod refusal;
mod served;
mod settings_search;
mod stores;
#[cfg(test)]
mod tests;
mod values;

pub use self::files::{SecretFiles, SecretMark, is_settings_file};
pub use self::known::KnownValues;
pub use self::persons::PersonsSecrets;
pub use self::refusal::RefusedRead;
pub(crate) use self::stores::{DEFAULTS, SecretsTable};
pub use self::stores::{Stores, tool_tag};
pub use self::values::{is_secret_file, masked_line};
pub(crate) use self::values::{keys_in, read_settings, settings_secrets_in};
