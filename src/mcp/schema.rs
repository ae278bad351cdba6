//! Input schemas, in the plain subset of JSON Schema that every client takes.

use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Map, Value};

/// No references, null types, formats or defaults: some clients drop a tool over them, and agents
/// pay for every byte. Unknown arguments are refused when a call is parsed.
pub fn of<T: JsonSchema>() -> Map<String, Value> {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None))
        .with_transform(RecursiveTransform(simplify));
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("description");
    // Some model APIs refuse an object without it.
    schema.ensure_object().entry("properties").or_insert_with(|| Map::new().into());
    std::mem::take(schema.ensure_object())
}

fn simplify(schema: &mut Schema) {
    for noise in ["title", "format", "minimum", "default", "additionalProperties"] {
        schema.remove(noise);
    }
    if let Some(Value::Array(types)) = schema.get("type")
        && let Some(only) = types.iter().find(|kind| *kind != "null")
    {
        schema.insert("type".to_owned(), only.clone());
    }
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
}
