//! The JSON Schema of policy files and packs.
//!
//! `schemars` derives it from the types that parse those files, and their doc comments are its
//! descriptions. The result is committed as `policy.schema.json`, so that editors can link to it.

/// This is the JSON Schema of policy files and packs.
pub const SCHEMA: &str = include_str!("../policy.schema.json");

#[cfg(test)]
mod tests {
    use schemars::Schema;
    use schemars::generate::SchemaSettings;
    use schemars::transform::RecursiveTransform;
    use serde_json::{Value, json};

    use crate::config::layer::LayerFile;
    use crate::pack::PackFile;

    /// Takes out what only says something about the Rust types: TOML has no null, no editor knows
    /// the format `uint32`, and an empty default only means that the key may be left out.
    fn fit_to_toml(schema: &mut Schema) {
        let Some(keywords) = schema.as_object_mut() else { return };
        keywords.remove("default");
        keywords.remove("format");
        if let Some(Value::Array(types)) = keywords.get("type")
            && let [only, null] = &types[..]
            && null == "null"
        {
            keywords.insert("type".into(), only.clone());
        }
        if let Some(Value::Array(choices)) = keywords.get("anyOf")
            && let [Value::Object(only), null] = &choices[..]
            && null["type"] == "null"
        {
            for (keyword, value) in only.clone() {
                keywords.entry(keyword).or_insert(value);
            }
            keywords.remove("anyOf");
        }
        // A doc comment is wrapped for the source file.
        if let Some(Value::String(description)) = keywords.get_mut("description") {
            *description = description.replace('\n', " ");
        }
    }

    fn generate() -> Value {
        let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(fit_to_toml));
        let mut generator = settings.into_generator();
        let (pack, policy) =
            (generator.subschema_for::<PackFile>(), generator.subschema_for::<LayerFile>());
        json!({
            "$schema": generator.settings().meta_schema,
            "title": "guard-ebpf policy file or pack",
            "if": {"required": ["id"]},
            "then": pack,
            "else": policy,
            "definitions": generator.take_definitions(true),
        })
    }

    #[test]
    fn the_committed_schema_is_the_generated_one() {
        let generated = generate();
        if std::env::var_os("UPDATE_SCHEMA").is_some() {
            let file = concat!(env!("CARGO_MANIFEST_DIR"), "/policy.schema.json");
            std::fs::write(file, format!("{generated:#}\n")).unwrap();
            return;
        }
        let committed: Value = serde_json::from_str(super::SCHEMA).unwrap();
        assert!(
            committed == generated,
            "run `UPDATE_SCHEMA=1 cargo test -p guard-policy --lib schema`"
        );
    }
}
