use std::process::ExitCode;

#[tokio::main]
async fn main() -> ExitCode {
    match muster_autoscaler::run(muster_serve::flags::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error}");
            ExitCode::FAILURE
        }
    }
}
