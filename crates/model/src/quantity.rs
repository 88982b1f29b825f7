//! Kubernetes' amounts of a resource, such as `500m` and `2Gi`.

use serde_json::Value;

const SUFFIXES: [(&str, f64); 15] = [
    ("Ki", (1u64 << 10) as f64),
    ("Mi", (1u64 << 20) as f64),
    ("Gi", (1u64 << 30) as f64),
    ("Ti", (1u64 << 40) as f64),
    ("Pi", (1u64 << 50) as f64),
    ("Ei", (1u64 << 60) as f64),
    ("n", 1e-9),
    ("u", 1e-6),
    ("m", 1e-3),
    ("k", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("T", 1e12),
    ("P", 1e15),
    ("E", 1e18),
];

/// In billionths, which is Kubernetes' precision. `None` if it is no quantity.
pub fn read(value: &Value) -> Option<f64> {
    let amount = match value.as_str() {
        None => value.as_f64()?,
        Some(text) => {
            let suffixed = |&(suffix, unit)| Some((text.strip_suffix::<&str>(suffix)?, unit));
            let (number, unit) = SUFFIXES.iter().find_map(suffixed).unwrap_or((text, 1.0));
            number.parse::<f64>().ok().filter(|number| number.is_finite())? * unit
        }
    };
    Some((amount * 1e9).round())
}
