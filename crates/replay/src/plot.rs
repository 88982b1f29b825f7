//! The replays as one HTML page, which loads nothing else.

use jiff::SignedDuration;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use muster_trace::Trace;

use crate::{Report, report::Slice};

/// The drawing area within a chart, in its own units.
const LEFT: f64 = 56.0;
const WIDTH: f64 = 920.0;
const TOP: f64 = 10.0;
const HEIGHT: f64 = 130.0;
/// How many styles of line `plot.css` has.
const STYLES: usize = 6;
/// Steps for the time axis, in seconds.
const TIME_STEPS: [i64; 15] = [
    1, 5, 15, 60, 300, 600, 1800, 3600, 10_800, 21_600, 43_200, 86_400, 604_800, 2_419_200,
    31_536_000,
];

/// `assumptions` is a line on the model.
pub fn plot(trace: &Trace, assumptions: &str, reports: &[Report]) -> String {
    let each = |of: fn(&Slice) -> f64| {
        Vec::from_iter(reports.iter().map(|report| Vec::from_iter(report.slices.iter().map(of))))
    };
    let demand = each(|slice| 60.0 * slice.requests as f64 / slice.seconds);
    let sizes = each(|slice| slice.size / slice.seconds);
    let ready = each(|slice| slice.ready / slice.seconds);
    let mut refused = each(|slice| slice.refused as f64);
    for counts in &mut refused {
        let mut sum = 0.0;
        for count in counts {
            sum += *count;
            *count = sum;
        }
    }
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "muster replay" }
                style { (PreEscaped(include_str!("plot.css"))) }
            }
            body {
                h1 { "muster replay" }
                p { (assumptions) }
                (table(reports))
                (chart("Demand", "matches a minute", trace, demand.first(), &[]))
                (chart("Size", "servers in the Fleet", trace, None, &sizes))
                (chart("Ready servers", "idle, and paid for", trace, None, &ready))
                (chart("Refused", "matches so far", trace, None, &refused))
            }
        }
    };
    page.into_string()
}

fn line_class(position: usize) -> String {
    format!("line s{}", position % STYLES)
}

/// It is also the charts' legend.
fn table(reports: &[Report]) -> Markup {
    html! {
        div.wide { table {
            thead { tr { @for heading in Report::HEADINGS { th scope="col" { (heading) } } } }
            tbody { @for (position, report) in reports.iter().enumerate() {
                @let [name, figures @ ..] = report.cells();
                tr {
                    th scope="row" {
                        svg.key aria-hidden="true" { path class=(line_class(position)) d="M0 5H34" {} }
                        (name)
                    }
                    @for figure in figures { td { (figure) } }
                }
            } }
        } }
    }
}

fn chart(
    title: &str,
    unit: &str,
    trace: &Trace,
    area: Option<&Vec<f64>>,
    lines: &[Vec<f64>],
) -> Markup {
    let highest = area.into_iter().chain(lines).flatten().copied().fold(1.0, f64::max);
    let step = round_step(highest / 4.0).max(1.0);
    let steps = (highest / step).ceil();
    let y = |value: f64| TOP + HEIGHT * (1.0 - value / (steps * step));
    let points = |values: &[f64]| {
        let x = |position: usize| LEFT + WIDTH * (position as f64 + 0.5) / values.len() as f64;
        let known = values.iter().enumerate().filter(|(_, value)| value.is_finite());
        String::from_iter(known.map(|(n, value)| format!("{:.1},{:.1} ", x(n), y(*value))))
    };
    let (right, bottom) = (LEFT + WIDTH, TOP + HEIGHT);
    html! {
        h2 { (title) " " small { (unit) } }
        div.wide { svg.chart viewBox="0 0 1000 166" role="img" aria-label={ (title) ", " (unit) } {
            @if let Some(area) = area {
                polygon.area points={ (LEFT) "," (bottom) " " (points(area)) (right) "," (bottom) } {}
            }
            @for value in (0..=steps as u32).map(|n| f64::from(n) * step) {
                line.rule x1=(LEFT) x2=(right) y1=(y(value)) y2=(y(value)) {}
                text x=(LEFT - 8.0) y=(y(value) + 4.0) text-anchor="end" { (value) }
            }
            @for (x, label) in time_ticks(trace) {
                line.rule x1=(x) x2=(x) y1=(TOP) y2=(bottom + 4.0) {}
                text x=(x) y=(bottom + 19.0) text-anchor="middle" { (label) }
            }
            @for (position, values) in lines.iter().enumerate() {
                polyline class=(line_class(position)) points=(points(values)) {}
            }
        } }
    }
}

/// The next of 1, 2, 5, 10 and so on.
fn round_step(least: f64) -> f64 {
    let decade = 10_f64.powf(least.log10().floor());
    [1.0, 2.0, 5.0]
        .map(|n| n * decade)
        .into_iter()
        .find(|step| *step >= least)
        .unwrap_or(10.0 * decade)
}

/// Round times in UTC, and where they go.
fn time_ticks(trace: &Trace) -> Vec<(f64, String)> {
    let length = trace.length().as_secs_f64();
    let fits = |step: &i64| length / *step as f64 <= 10.0;
    let step = TIME_STEPS.into_iter().find(fits).unwrap_or(length as i64 / 10);
    let first = (-trace.start.as_second()).rem_euclid(step);
    let ticks = (0..).map(|n| first + n * step).take_while(|seconds| *seconds as f64 <= length);
    Vec::from_iter(ticks.filter_map(|seconds| {
        let time = trace.start.checked_add(SignedDuration::from_secs(seconds)).ok()?;
        let format = match step {
            ..60 => "%H:%M:%S",
            _ if time.as_second() % 86_400 != 0 => "%H:%M",
            60..2_000_000 => "%-d %b",
            _ => "%b %Y",
        };
        Some((LEFT + WIDTH * seconds as f64 / length, time.strftime(format).to_string()))
    }))
}
