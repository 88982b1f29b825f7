use std::{env, error::Error, fs, path::Path};

use prost::Message;

const REPLY: &str = ".allocation.AllocationResponse";

fn main() -> Result<(), Box<dyn Error>> {
    let folder = "../../proto";
    println!("cargo::rerun-if-changed={folder}");
    let out = env::var("OUT_DIR")?;
    let protocols: [(_, &[_]); 2] = [
        (
            "allocation.bin",
            &["allocation.proto", "release.proto", "lookup.proto", "room.proto", "search.proto"],
        ),
        ("sdk.bin", &["sdk.proto", "sdk_beta.proto"]),
    ];
    for (descriptor, files) in protocols {
        let files = protox::compile(files, [folder])?;
        fs::write(Path::new(&out).join(descriptor), files.encode_to_vec())?;
        let mut build = tonic_prost_build::configure().btree_map(".");
        // A grant is written without reflection, which would take longer than to decide it.
        for message in [
            REPLY,
            ".muster.v1.SearchResponse",
            ".muster.v1.FoundServer",
            ".muster.v1.UnansweredCluster",
        ] {
            build = build.message_attribute(
                message,
                r#"#[derive(serde::Serialize)] #[serde(rename_all = "camelCase")]"#,
            );
        }
        for field in ["CounterStatus.count", "CounterStatus.capacity", "ListStatus.capacity"] {
            build = build.field_attribute(
                format!("{REPLY}.{field}"),
                r#"#[serde(serialize_with = "crate::json::int64")]"#,
            );
        }
        build.compile_fds(files)?;
    }
    Ok(())
}
