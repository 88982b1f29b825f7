//! A panic anywhere ends the process.
//!
//! Tokio would end only the task, and leave a service that looks alive and no longer works.

use std::{panic, process};

/// The code that Rust gives a panic of the main thread.
const EXIT_CODE: i32 = 101;

pub fn end_the_process() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report(panic);
        process::exit(EXIT_CODE);
    }));
}

#[cfg(test)]
mod tests {
    use std::{env, process::Command};

    use super::*;

    /// It runs itself again, as the process that is to end.
    #[tokio::test]
    async fn a_panic_in_a_spawned_task_ends_the_process() {
        if env::var_os("IS_THE_CHILD").is_some() {
            end_the_process();
            let _ = tokio::spawn(async { assert_eq!("a writer", "alive") }).await;
            process::exit(0);
        }
        let mut child = Command::new(env::current_exe().unwrap());
        child.args(["a_panic_in_a_spawned_task", "--nocapture"]).env("IS_THE_CHILD", "1");
        let ended = child.output().unwrap();
        assert_eq!(ended.status.code(), Some(EXIT_CODE));
        assert!(String::from_utf8_lossy(&ended.stderr).contains("a writer"));
    }
}
