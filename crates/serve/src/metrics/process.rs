//! The metrics that Prometheus' own clients give of their process.

use super::Family;

pub(super) const FAMILIES: &[Family] = &[
    Family::new("process_cpu_seconds_total", "Processor time used, in whole seconds"),
    Family::new("process_max_fds", "The most files that may be open"),
    Family::new("process_open_fds", "Open files"),
    Family::new("process_resident_memory_bytes", "Resident memory"),
    Family::new("process_start_time_seconds", "When the process started"),
    Family::new("process_threads", "Threads"),
    Family::new("process_virtual_memory_bytes", "Virtual memory"),
];

#[cfg(not(target_os = "linux"))]
pub(super) fn mirror() {}

#[cfg(target_os = "linux")]
pub(super) fn mirror() {
    use metrics::{counter, gauge};
    use procfs::process::{LimitValue, Process};

    let draw = || -> procfs::ProcResult<()> {
        let process = Process::myself()?;
        let (stat, ticks) = (process.stat()?, procfs::ticks_per_second());
        counter!("process_cpu_seconds_total").absolute((stat.utime + stat.stime) / ticks);
        gauge!("process_resident_memory_bytes").set((stat.rss * procfs::page_size()) as f64);
        gauge!("process_virtual_memory_bytes").set(stat.vsize as f64);
        gauge!("process_threads").set(stat.num_threads as f64);
        gauge!("process_open_fds").set(process.fd_count()? as f64);
        if let LimitValue::Value(most) = process.limits()?.max_open_files.soft_limit {
            gauge!("process_max_fds").set(most as f64);
        }
        let started = procfs::boot_time_secs()? + stat.starttime / ticks;
        gauge!("process_start_time_seconds").set(started as f64);
        Ok(())
    };
    if let Err(error) = draw() {
        tracing::debug!(%error, "cannot read this process's figures");
    }
}
