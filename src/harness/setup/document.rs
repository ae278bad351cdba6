//! A settings file, changed one value at a time with its comments and layout kept.

use jsonc_parser::{
    ParseOptions,
    cst::{CstInputValue, CstNode, CstObject, CstObjectProp, CstRootNode},
};
use serde_json::{Value, json};
use toml_edit::{DocumentMut, Item, TableLike};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Json,
    Toml,
    /// Lines of `NAME=value`.
    Env,
}

/// Places in it are JSON pointers, such as `/hooks/Stop/0`.
pub enum Document {
    Json(CstRootNode),
    Toml(Box<DocumentMut>),
    Env(Vec<String>),
}

/// Why a file cannot be used, in words that follow its name.
pub type Flaw = String;

/// What some client accepts. Anything looser is a mistake that its owner should hear of.
const JSONC: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

impl Document {
    pub fn parse(format: Format, text: &str) -> Result<Self, Flaw> {
        match format {
            Format::Json => {
                let root = CstRootNode::parse(text, &JSONC)
                    .map_err(|e| format!("line {}: {}", e.line_display(), e.kind()))?;
                root.object_value_or_create().ok_or("line 1: it should hold an object")?;
                Ok(Self::Json(root))
            }
            Format::Toml => text.parse().map(|toml| Self::Toml(Box::new(toml))).map_err(|e| {
                let line = line_at(text.as_bytes(), e.span().unwrap_or_default().start);
                format!("line {line}: {}", e.message())
            }),
            Format::Env => Ok(Self::Env(text.lines().map(str::to_owned).collect())),
        }
    }

    /// The value at `place`, or null.
    pub fn get(&self, place: &str) -> Value {
        let mut all = match self {
            Self::Json(root) => {
                return node(root, place).and_then(|n| n.to_serde_value()).unwrap_or_default();
            }
            Self::Toml(toml) => json!(toml::from_str::<toml::Table>(&toml.to_string()).ok()),
            Self::Env(lines) => lines.iter().filter_map(|line| assignment(line)).collect(),
        };
        all.pointer_mut(place).map(Value::take).unwrap_or_default()
    }

    /// Makes what is missing on the way. One past the end of a list appends.
    pub fn set(&mut self, place: &str, value: &Value) -> Result<(), Flaw> {
        let (parent, key) = place.rsplit_once('/').unwrap_or_default();
        if self.get(place) == *value {
            return Ok(());
        }
        if !parent.is_empty() && self.get(parent).is_null() {
            return self
                .set(parent, &if key == "0" { json!([value]) } else { json!({ key: value }) });
        }
        let done = match self {
            Self::Json(root) => set_json(node(root, parent), key, value),
            Self::Toml(toml) => set_toml(toml, parent, key, value),
            Self::Env(lines) => set_variable(lines, key, value),
        };
        done.ok_or_else(|| {
            let kind = if key.parse::<usize>().is_ok() { "a list" } else { "a table of settings" };
            format!("`{}` should be {kind}", parent.trim_start_matches('/').replace('/', "."))
        })
    }

    /// Also removes what that leaves empty.
    pub fn remove(&mut self, place: &str) {
        let Some((parent, key)) = place.rsplit_once('/') else { return };
        if self.get(place).is_null() {
            return;
        }
        match self {
            Self::Json(root) => match node(root, parent).and_then(|parent| parent.as_object()) {
                Some(object) => property(&object, key).into_iter().for_each(|p| p.remove()),
                None => node(root, place).into_iter().for_each(CstNode::remove),
            },
            Self::Toml(toml) => remove_toml(toml, parent, key),
            Self::Env(lines) => {
                lines.retain(|line| assignment(line).is_none_or(|(name, _)| name != key));
            }
        }
        let has_comment = |node: CstNode| node.children().iter().any(CstNode::is_comment);
        let is_kept =
            matches!(self, Self::Json(root) if node(root, parent).is_some_and(has_comment));
        if !is_kept && [json!({}), json!([])].contains(&self.get(parent)) {
            self.remove(parent);
        }
    }

    pub fn text(&self) -> String {
        match self {
            Self::Json(root) => root.to_string(),
            Self::Toml(toml) => toml.to_string(),
            Self::Env(lines) => lines.iter().fold(String::new(), |all, line| all + line + "\n"),
        }
    }
}

pub fn line_at(bytes: &[u8], offset: usize) -> usize {
    1 + bytes.iter().take(offset).filter(|byte| **byte == b'\n').count()
}

fn node(root: &CstRootNode, place: &str) -> Option<CstNode> {
    place.split('/').skip(1).try_fold(root.value()?, |node, step| match node.as_object() {
        Some(object) => property(&object, step)?.value(),
        None => node.as_array()?.elements().into_iter().nth(step.parse().ok()?),
    })
}

/// Of two with one name, the clients read the last.
fn property(object: &CstObject, key: &str) -> Option<CstObjectProp> {
    object.properties().into_iter().rfind(|found| found.decoded_name().as_deref() == Some(key))
}

fn set_json(parent: Option<CstNode>, key: &str, value: &Value) -> Option<()> {
    let (parent, value) = (parent?, to_json(value));
    if key.parse::<usize>().is_ok() {
        return parent.as_array().map(|list| drop(list.append(value)));
    }
    let object = parent.as_object()?;
    match property(&object, key) {
        Some(property) => property.set_value(value),
        None => drop(object.append(key, value)),
    }
    Some(())
}

fn to_json(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => text.into(),
        Value::Array(items) => CstInputValue::Array(items.iter().map(to_json).collect()),
        Value::Object(map) => {
            CstInputValue::Object(map.iter().map(|(k, v)| (k.clone(), to_json(v))).collect())
        }
    }
}

fn item<'a>(toml: &'a mut DocumentMut, place: &str) -> Option<&'a mut Item> {
    let mut steps = place.split('/').skip(1);
    steps.try_fold(toml.as_item_mut(), |item, step| item.as_table_like_mut()?.get_mut(step))
}

fn set_toml(toml: &mut DocumentMut, parent: &str, key: &str, value: &Value) -> Option<()> {
    let (parent, mut new) = (item(toml, parent)?, to_toml(value)?);
    if parent.is_inline_table() {
        new.make_value();
    }
    let table = parent.as_table_like_mut()?;
    match (table.get_mut(key).and_then(Item::as_value_mut), new) {
        (Some(old), Item::Value(mut new)) => {
            *new.decor_mut() = old.decor().clone();
            *old = new;
        }
        (_, new) => drop(table.insert(key, new)),
    }
    Some(())
}

fn to_toml(value: &Value) -> Option<Item> {
    Some(match value {
        Value::String(text) => toml_edit::value(text),
        Value::Array(items) => {
            toml_edit::value(items.iter().map(Value::as_str).collect::<Option<toml_edit::Array>>()?)
        }
        Value::Object(map) => {
            let mut table = toml_edit::Table::new();
            table.set_implicit(true);
            for (key, value) in map {
                table.insert(key, to_toml(value)?);
            }
            table.into()
        }
        _ => return None,
    })
}

/// The parser gives a comment to the table that follows it, though it may be about the one before.
fn remove_toml(toml: &mut DocumentMut, parent: &str, key: &str) {
    let parent = item(toml, parent).and_then(Item::as_table_like_mut);
    let Some(Item::Table(gone)) = parent.and_then(|parent| TableLike::remove(parent, key)) else {
        return;
    };
    let above = gone.decor().prefix().and_then(|above| above.as_str()).unwrap_or_default();
    if above.contains('#') {
        let trailing = toml.trailing().as_str().unwrap_or_default();
        toml.set_trailing(format!("{}\n{trailing}", above.trim_end()));
    }
}

fn assignment(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.trim().trim_start_matches("export ").split_once('=')?;
    Some((name.trim(), value.trim().trim_matches(['\'', '"', '`'])))
}

fn set_variable(lines: &mut Vec<String>, name: &str, value: &Value) -> Option<()> {
    let value = value.as_str()?;
    // The format has no escapes, only three kinds of quotes.
    let is_plain = value.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c));
    let quote =
        if is_plain { "" } else { ["'", "`", "\""].into_iter().find(|q| !value.contains(q))? };
    let line = format!("{name}={quote}{value}{quote}");
    match lines.iter_mut().rfind(|line| assignment(line).is_some_and(|(found, _)| found == name)) {
        Some(old) => *old = line,
        None => lines.push(line),
    }
    Some(())
}
