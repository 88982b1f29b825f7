//! The flags that both services take, and the conventions that all flags follow.

use std::{env, ffi::OsString, net::IpAddr, time::Duration};

use clap::{Arg, ArgAction, Args, Parser, builder::BoolishValueParser};
use muster_model::{List, Text, check_name, duration};
use tracing::Level;

use crate::redis::RedisFlags;

#[derive(Args, Clone, Copy)]
pub struct ListFlags {
    /// The largest capacity of a list; set it to Agones' gameservers.lists.maxItems
    #[arg(long, default_value_t = List::MAX_CAPACITY)]
    #[arg(value_parser = clap::value_parser!(i64).range(1..=1_000_000))]
    pub max_list_capacity: i64,
}

#[derive(Args, Clone)]
pub struct ServiceFlags {
    /// The address to listen on [default: all interfaces]
    #[arg(long)]
    pub bind: Option<IpAddr>,

    /// The port for /metrics, /live and /ready
    #[arg(long, default_value_t = 8080)]
    pub admin_port: u16,

    /// error, warn, info or debug
    #[arg(long, default_value = "info", value_parser = log_level)]
    pub log_level: Level,

    /// The namespaces to serve, separated by commas [default: all]
    #[arg(long, value_delimiter = ',', value_parser = namespace)]
    pub namespaces: Vec<Text>,

    /// How long a watch may be silent before its cache counts as stale
    #[arg(long, default_value = "30s", value_parser = watch_silence)]
    pub max_watch_silence: Duration,

    /// How long to keep serving after SIGTERM, while /ready fails
    #[arg(long, default_value = "0s", value_parser = duration::parse)]
    pub readiness_shutdown_duration: Duration,

    /// The namespace of the Lease [default: that of the pod or the kubeconfig]
    #[arg(long)]
    pub pod_namespace: Option<Text>,

    /// How long a leader that has died holds up the next
    #[arg(long, default_value = "15s", value_parser = lease_duration)]
    pub lease_duration: Duration,

    #[command(flatten)]
    pub redis: RedisFlags,
}

/// Parses the command line as Agones does: each flag has a variable of its name in capitals, an
/// empty variable is unset, and a switch takes `=true` or `=false`.
pub fn parse<P: Parser>() -> P {
    parse_from(env::args_os())
}

pub fn parse_from<P: Parser>(arguments: impl IntoIterator<Item = OsString>) -> P {
    let command =
        P::command().mut_args(conventional).mut_subcommands(|sub| sub.mut_args(conventional));
    P::from_arg_matches(&command.get_matches_from(arguments)).unwrap_or_else(|error| error.exit())
}

fn conventional(mut flag: Arg) -> Arg {
    let Some(variable) = flag.get_long().map(|name| name.to_uppercase().replace('-', "_")) else {
        return flag;
    };
    if env::var_os(&variable).is_none_or(|value| !value.is_empty()) {
        flag = flag.env(variable).hide_env_values(true);
    }
    if !matches!(flag.get_action(), ArgAction::SetTrue) {
        return flag;
    }
    if flag.get_default_values().is_empty() {
        flag = flag.default_value("false").hide_default_value(true);
    }
    flag.action(ArgAction::Set)
        .value_parser(BoolishValueParser::new())
        .value_name("BOOL")
        .num_args(0..=1)
        .require_equals(true)
        .default_missing_value("true")
        .hide_possible_values(true)
}

/// Also takes the other names that Agones' logger has. `trace` shows no more than `debug`.
pub fn log_level(name: &str) -> Result<Level, String> {
    match name.to_lowercase().as_str() {
        "warning" => Ok(Level::WARN),
        "fatal" | "panic" => Ok(Level::ERROR),
        other => other.parse().map_err(|_| "use error, warn, info or debug".to_owned()),
    }
}

fn namespace(name: &str) -> Result<Text, String> {
    check_name(name.trim(), 63).map(|()| name.trim().into())
}

fn watch_silence(text: &str) -> Result<Duration, String> {
    let silence = duration::parse(text)?;
    if silence < Duration::from_secs(3) { Err("must be at least 3s".into()) } else { Ok(silence) }
}

fn lease_duration(text: &str) -> Result<Duration, String> {
    let duration = duration::parse(text)?;
    if (1..=3600).contains(&duration.as_secs()) {
        Ok(duration)
    } else {
        Err("must be from 1s to 1h".into())
    }
}
