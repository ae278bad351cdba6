//! Whether each installed client has what `setup` gives it, and has not turned it off.

use std::path::Path;

use clap::ValueEnum;

use super::{Checks, Health, codex};
use crate::{
    harness::{
        ClientKind, Wiring,
        setup::{Entry, Layout, Plan, list, own_hooks, real_path},
    },
    model::Result,
    node::Home,
};

pub async fn check(checks: &mut Checks, program: &Path, home: &Home) {
    let layouts = ClientKind::value_variants().iter().filter_map(|client| Layout::of(*client).ok());
    let entries: Vec<_> = layouts
        .filter(Layout::is_installed)
        .map(|layout| (Plan::new().and_then(|mut plan| plan.entry(&layout)), layout))
        .collect();
    if entries.is_empty() {
        checks.about("clients").warn("none was found", "install one, then run `pairtask setup`");
    }
    // Whoever has set one up may have no use for pairtask in the others.
    let has_any = entries.iter().any(|(entry, _)| matches!(entry, Ok(Some(_))));
    for (entry, layout) in entries {
        let (before, setup) = (checks.about(layout.client).found.len(), setup_fix(&layout));
        let checked = match entry {
            Ok(Some(entry)) => {
                check_program(checks, &layout, &entry.wiring, program, home);
                check_files(checks, &layout, &entry).await
            }
            Ok(None) => {
                let health = if has_any { Health::Warning } else { Health::Fault };
                checks.add(health, "is installed but not set up", Some(setup));
                continue;
            }
            Err(error) => Err(error),
        };
        if let Err(error) = checked {
            checks.fault(error, "correct that file");
        }
        if checks.found.len() == before {
            checks.ok("is set up");
        }
    }
}

fn setup_fix(layout: &Layout) -> String {
    format!("run `pairtask setup {}`", layout.client)
}

fn check_program(checks: &mut Checks, layout: &Layout, wiring: &Wiring, ours: &Path, home: &Home) {
    let (theirs, fix) = (wiring.program.display(), setup_fix(layout));
    match which::which(&wiring.program) {
        Err(_) => checks.fault(format!("runs {theirs}, which is not there or cannot be run"), &fix),
        Ok(found) if real_path(&found) != real_path(ours) => {
            checks.warn(format!("runs another copy of pairtask, {theirs}"), &fix);
        }
        Ok(_) => {}
    }
    if let Ok(used) = Home::locate(wiring.home.clone())
        && real_path(used.path()) != real_path(home.path())
    {
        let why = format!("uses another workspace, {}", used.path().display());
        checks.warn(why, format!("to move it to this one, {fix} with this `--home`"));
    }
}

async fn check_files(checks: &mut Checks, layout: &Layout, entry: &Entry) -> Result<()> {
    let mut plan = Plan::new()?;
    check_switches(checks, layout, entry, &mut plan)?;
    if layout.client == ClientKind::Codex {
        codex::check(checks, layout, &entry.wiring, &mut plan).await?;
    }
    // Whatever setting it up again would change is missing or out of date.
    plan.install(entry.wiring.clone())?;
    let skills = layout.skills.as_deref().map(real_path);
    let mut stale: Vec<_> = plan.changes().into_iter().map(|change| change.path).collect();
    for path in &mut stale {
        *path = skills.clone().filter(|skills| path.starts_with(skills)).unwrap_or(path.clone());
    }
    stale.dedup();
    for path in stale {
        let what = match &path {
            path if Some(path) == skills.as_ref() => "skills",
            path if layout.hooks.iter().any(|file| real_path(file) == *path) => "hooks or settings",
            _ => "settings",
        };
        let why = format!("pairtask's {what} in {} are missing or out of date", path.display());
        checks.fault(why, setup_fix(layout));
    }
    for file in &plan.edited {
        let fix = format!("for the present one, delete it and {}", setup_fix(layout));
        checks.warn(format!("{} has been edited", file.display()), fix);
    }
    Ok(())
}

/// The client's own ways to turn off a server, its tools or hooks.
fn check_switches(
    checks: &mut Checks,
    layout: &Layout,
    entry: &Entry,
    plan: &mut Plan,
) -> Result<()> {
    let file = if layout.client == ClientKind::Claude { layout.hooks.as_ref() } else { None };
    let file = file.unwrap_or(&layout.servers);
    let settings = plan.document(file)?;
    let mut off = |is_off: bool, what: &str, place: &str| {
        let name = place.trim_start_matches('/').replace('/', ".");
        if is_off {
            checks.fault(
                format!("`{name}` turns off {what}"),
                format!("change it in {}", file.display()),
            );
        }
    };
    let own = |key: &str| format!("{}/{key}", layout.entry());
    for (place, value, what) in [
        (own("enabled").as_str(), false, "the server"),
        (own("disabled").as_str(), true, "the server"),
        ("/disableAllHooks", true, "the hooks"),
        ("/features/hooks", false, "the hooks"),
        ("/hooksConfig/enabled", false, "the hooks"),
    ] {
        off(settings.get(place) == value, what, place);
    }
    for (place, names) in [
        ("/permissions/deny", &["mcp__pairtask", "mcp__pairtask__*"][..]),
        ("/mcp/excluded", &["pairtask"]),
    ] {
        let listed = settings.get(place);
        off(names.iter().any(|name| list(&listed).contains(&(*name).into())), "the tools", place);
    }
    let allowed = settings.get("/mcp/allowed");
    let is_left_out = !list(&allowed).is_empty() && !list(&allowed).contains(&"pairtask".into());
    off(is_left_out, "the server", "/mcp/allowed");
    let (disabled, hooks) =
        (settings.get("/hooksConfig/disabled"), own_hooks(&settings, &entry.wiring));
    let is_disabled = hooks.into_iter().any(|hook| list(&disabled).contains(&hook.command.into()));
    off(is_disabled, "a hook", "/hooksConfig/disabled");

    if let Some((key, wanted)) = layout.allowance()
        && entry.settings.get(key).is_some_and(|value| *value != wanted)
    {
        let fix = format!("set `{key}` to {wanted} in {}", file.display());
        checks.warn("may ask before it uses a tool, so an unattended agent would stall", fix);
    }
    let variables = layout.folder.join(".env");
    if let Some(hidden) = layout.hidden_variables().filter(|_| variables.exists()) {
        let why = format!("reads {} in place of {}", variables.display(), hidden.display());
        checks.warn(why, "copy into the first whatever it needs from the second");
    }
    Ok(())
}
