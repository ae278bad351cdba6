//! `notify`.

use super::Cli;
use crate::{
    model::{Code, Error, Result, ops::TestAlert},
    render::listed,
};

pub async fn test(cli: &Cli) -> Result<()> {
    let outcomes = cli.client.call(TestAlert {}).await?;
    let settings =
        format!("`[notify]` in {}, then run `pairtask down`", cli.home.config().display());
    let failures = outcomes
        .routes
        .iter()
        .filter_map(|it| Some(format!("{}: {}", it.route, it.failure.as_ref()?)));
    if let Some(failures) = listed(failures) {
        return Err(Error::new(Code::Io, failures, format!("correct {settings}")));
    }
    let Some(routes) = listed(outcomes.routes.iter().map(|it| &it.route)) else {
        let hint = format!("put `desktop = true` under {settings}");
        return Err(Error::new(Code::InvalidConfig, "no route is turned on", hint));
    };
    cli.out.show(&outcomes, |_| format!("A test went out by: {routes}."));
    Ok(())
}
