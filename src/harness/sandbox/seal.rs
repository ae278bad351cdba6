//! Closes the ways out that no mount or namespace of bubblewrap's does.

use crate::model::{Error, Result};

/// Binds this thread and all that it starts.
#[cfg(target_os = "linux")]
pub fn seal_thread() -> Result<()> {
    use landlock::{ABI, Access, Ruleset, RulesetAttr, Scope};
    use seccompiler::{
        BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
        SeccompRule,
    };

    /// `TIOCSTI` and `TIOCLINUX` type into the terminal, and so into the user's shell. A session of
    /// its own would stop them too, but would cost the client its resizing and job control.
    const TYPING: [u64; 2] = [0x5412, 0x541C];
    /// `ioctl`, on x86-64 also by its x32 number.
    const IOCTL: &[i64] = if cfg!(target_arch = "x86_64") { &[16, 0x4000_0202] } else { &[29] };

    let seal = || -> Result<(), Box<dyn std::error::Error>> {
        let rule = |request| {
            let is_it =
                SeccompCondition::new(1, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, request);
            SeccompRule::new(vec![is_it?])
        };
        let rules = TYPING.into_iter().map(rule).collect::<Result<Vec<_>, _>>()?;
        let filter = SeccompFilter::new(
            IOCTL.iter().map(|&call| (call, rules.clone())).collect(),
            SeccompAction::Allow,
            SeccompAction::Errno(rustix::io::Errno::PERM.raw_os_error().cast_unsigned()),
            std::env::consts::ARCH.try_into()?,
        );
        seccompiler::apply_filter(&BpfProgram::try_from(filter?)?)?;
        // The network is shared, and with it abstract sockets, such as an X server's.
        Ruleset::default().scope(Scope::from_all(ABI::V6))?.create()?.restrict_self()?;
        Ok(())
    };
    seal().map_err(|e| Error::io("sealing the sandbox", e))
}

#[cfg(not(target_os = "linux"))]
pub fn seal_thread() -> Result<()> {
    Err(Error::io("sealing the sandbox", "this is not Linux"))
}
