use super::*;

/// The Fleet and its scaler, with `lines` put after the line that ends in `after`.
fn with(after: &str, lines: &str) -> Manifests {
    parse(format!("{FLEET}---\n{SCALER}").replacen(after, &format!("{after}\n{lines}"), 1))
}

fn assert_objects(read: &Manifests, wanted: &str) {
    assert_eq!(said(&read.errors), "", "{wanted}");
    let objections = said(&read.objections);
    assert!(objections.contains(wanted) && !objections.contains('\n'), "{wanted}: {objections}");
}

#[test]
fn a_rolling_update_takes_the_steps_that_agones_takes() {
    let rolling = |steps| with("replicas: 2", &format!("  strategy: {{rollingUpdate: {steps}}}"));
    for wrong in ["{maxSurge: 200%}", "{maxSurge: 0}", "{maxSurge: two}", "{maxUnavailable: 0%}"] {
        assert_objects(&rolling(wrong), "must be a number from 1 up, or from 1% to 99%");
    }
    assert_objects(&rolling("{maxsurge: 1}"), "f:7: spec.strategy.rollingUpdate.maxsurge: is not");
    let right = rolling("{maxSurge: 1, maxUnavailable: 99%}");
    assert_eq!(said(&right.objections), "");
    assert_eq!(right.workloads[0].rollout, Rollout::Rolling(Step::Servers(1)));
}

#[test]
fn a_servers_spec_is_held_to_agones_rules() {
    let counters = Vec::from_iter((0..1001).map(|n| format!("c{n}: {{}}"))).join(", ");
    let cases = [
        ("sdkServer: {httpPort: 70000}".into(), "sdkServer.httpPort: must be a whole number up to"),
        ("sdkServer: {logLevel: info}".into(), "logLevel: must be one of Error, Info"),
        ("eviction: {safe: Sometimes}".into(), "eviction.safe: must be one of"),
        (format!("counters: {{{counters}}}"), "counters: must be at most 1000"),
        (format!("lists: {{l: {{values: [{}]}}}}", "x".repeat(2 << 20)), "would pass 1.5 MiB"),
    ];
    for (field, wanted) in cases {
        assert_objects(&with("containerPort: 7654", &format!("      {field}")), wanted);
    }
    let labelled = with("      template:", "        metadata: {labels: {a: b c}}");
    assert_objects(&labelled, "spec.template.spec.template.metadata.labels.a: ");
}

#[test]
fn a_request_must_be_an_amount_within_its_limit() {
    let asking =
        |resources| with("image: game:1", &format!("              resources: {resources}"));
    let over = "{requests: {memory: 1Gi}, limits: {memory: 1G}}";
    assert_objects(&asking(over), "requests.memory: must not be above its limit");
    assert_objects(&asking("{limits: {cpu: -1}}"), "limits.cpu: must be an amount");
    assert_objects(&asking("{requests: {memory: 64MB}}"), "memory: must be an amount");
    let equal = "{requests: {cpu: 700m, memory: 1e3}, limits: {cpu: 0.7, memory: 1k}}";
    assert_eq!(said(&asking(equal).objections), "");
}

#[test]
fn a_scaler_must_work_on_its_fleet_and_under_its_kind() {
    let fleet =
        FLEET.replace("      ports:", "      lists: {players: {capacity: 4}}\n      ports:");
    let scaled = |policy: &str| {
        let head = SCALER.split_once("  policy:").unwrap().0;
        parse(format!("{fleet}---\n{head}  policy: {policy}"))
    };
    let list = |key| format!("{{type: List, list: {{key: {key}, bufferSize: 4, maxCapacity: 9}}}}");
    assert_objects(&scaled(&list("player")), "player");
    assert_eq!(said(&scaled(&list("players")).objections), "");
    let buffer = |fields| format!("{{type: Buffer, buffer: {{maxReplicas: 9, {fields}}}}}");
    assert_objects(&scaled(&buffer("bufferSize: 0")), "at least 1 in a FleetAutoscaler");
    assert_objects(&scaled(&buffer("bufferSize: 20%")), "needs a minReplicas of 1");
    let low = buffer("bufferSize: 4, minReplicas: 3");
    assert_objects(&scaled(&low), "0 or at least bufferSize in a FleetAutoscaler");
    for unchecked in [low, buffer("bufferSize: 10")] {
        let read = scaled(&format!("{{type: Schedule, schedule: {{policy: {unchecked}}}}}"));
        assert_eq!(said(&read.errors) + &said(&read.objections), "");
    }
    let entry = buffer("bufferSize: 1");
    assert_objects(&scaled(&format!("{{type: Chain, chain: [{entry}, {entry}]}}")), "needs an id");
    let endless = scaled(&format!("{{type: Schedule, schedule: {{policy: {entry}}}}}"));
    assert!(said(&endless.notes).contains("schedule.between: in a FleetAutoscaler, Agones needs"));
}

#[test]
fn player_tracking_is_named_as_unsupported() {
    let notes = said(&with("containerPort: 7654", "      players: {initialCapacity: 4}").notes);
    assert!(notes.starts_with("f:12: spec.template.spec.players: muster does not support"));
    assert!(notes.contains("keep players in a list"));
}

#[test]
fn a_pod_template_is_held_to_kubernetes_own_types_and_a_webhooks_service_needs_a_namespace() {
    let container = |line| with("image: game:1", &format!("              {line}"));
    assert_objects(
        &container("imagePulPolicy: Always"),
        "containers[0].imagePulPolicy: is not a known field",
    );
    assert_objects(&container("stdin: 3"), "containers[0].stdin: invalid type");
    assert_eq!(said(&container("restartPolicyRules: []").objections), "");
    let scaler = |service: &str| {
        parse(format!(
            "{{apiVersion: autoscaling.agones.dev/v1, kind: FleetAutoscaler, metadata: {{name: a}}, spec: \
             {{fleetName: a, policy: {{type: Webhook, webhook: {{service: {service}}}}}}}}}"
        ))
    };
    assert_objects(&scaler("{name: hook}"), "service: needs a namespace");
    assert_eq!(said(&scaler("{name: hook, namespace: games}").objections), "");
}

#[test]
fn stand_ins_may_form_a_line_but_no_circle() {
    let rules = |pairs: &[(&str, &str)]| {
        let head = "apiVersion: allocation.muster.dev/v1\nkind: FleetRule";
        let each = pairs.iter().map(|(fleet, other)| {
            format!("{head}\nmetadata: {{name: {fleet}}}\nspec: {{fleetName: {fleet}, standsInFor: {other}}}\n")
        });
        said(&parse(Vec::from_iter(each).join("---\n")).errors)
    };
    assert_eq!(rules(&[("a", "b"), ("b", "c")]), "");
    assert!(rules(&[("a", "a")]).contains("cannot stand in for itself"));
    let said = rules(&[("x", "a"), ("a", "b"), ("b", "a")]);
    assert!(
        said.contains("circle: a stands in for b stands in for a") && !said.contains("x stands"),
        "{said}"
    );
}
