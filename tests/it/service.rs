//! `service`, against a stand-in for `systemctl`.
#![cfg(target_os = "linux")]

use crate::{
    setup::{User, finish},
    support::text,
};

const UNIT: &str = ".config/systemd/user/pairtask.service";

/// Logs its verbs, and runs the unit's own command line.
const SYSTEMCTL: &str = r#"PATH=/usr/bin:/bin
echo "$2" >> ~/verbs
case $2 in
  is-active) test -e ~/pid ;;
  restart) sh -c "exec $(sed -n 's/^ExecStart=://p' ~/.config/systemd/user/$3.service)" >/dev/null 2>&1 &
    echo $! > ~/pid ;;
  disable) kill $(cat ~/pid); rm ~/pid ;;
esac"#;

#[test]
fn the_service_takes_over_from_a_running_node_once_and_can_be_removed() {
    let user = User::new();
    user.install("systemctl", SYSTEMCTL);
    let on_demand = user.0.pid();
    user.run(&["service", "install", "--dry-run"]);
    assert!(!user.path(UNIT).exists() && !user.path("verbs").exists());

    for _ in 0..2 {
        assert_eq!(user.run(&["service", "install"])["enabled"], true);
        assert_eq!(user.0.pid().as_raw_pid().to_string(), user.read("pid").trim());
    }
    assert_ne!(user.0.pid(), on_demand);
    assert_eq!(user.read("verbs").matches("restart").count(), 1);
    user.run(&["service", "uninstall"]);
    assert!(!user.path(UNIT).exists() && !user.path("pid").exists());
}

#[test]
fn with_no_manager_the_unit_is_written_the_node_stays_and_the_commands_are_given() {
    let user = User::new();
    user.install("systemctl", "echo 'Failed to connect to bus' >&2; exit 1");
    let (on_demand, report) = (user.0.pid(), user.run(&["service", "install"]));
    assert_eq!((&report["enabled"], user.0.pid()), (&false.into(), on_demand));
    assert!(text(&report["note"]).contains("systemctl --user enable pairtask"), "{report}");

    let other = finish(&mut user.command(&["service", "install", "--home", "a \"b\" 5% $c"]), 0);
    assert_ne!(other["file"], report["file"]);
    assert!(user.read(text(&other["file"])).contains(r#"/a \"b\" 5%% $c""#));
}
