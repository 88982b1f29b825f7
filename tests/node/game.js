// A game that makes every SDK call once. tests/e2e/local/node.rs runs it and checks the rest.
const assert = require("node:assert/strict");
const { EventEmitter, once } = require("node:events");
const AgonesSDK = require("@google-cloud/agones-sdk");

async function main() {
  const sdk = new AgonesSDK();
  await sdk.connect();
  setInterval(() => sdk.health(), 500);

  const news = new EventEmitter();
  const states = [];
  sdk.watchGameServer((server) => {
    if (states.at(-1) !== server.status.state) states.push(server.status.state);
    news.emit(server.status.state);
    const match = new Map(server.objectMeta.annotationsMap).get("match");
    if (match) news.emit("match", match);
  });
  await once(news, "Scheduled");

  const server = await sdk.getGameServer();
  assert.equal(server.objectMeta.name, process.env.MUSTER_SERVER);
  assert.equal(server.spec.health.periodSeconds, 2);
  await sdk.setAnnotation("port", String(server.status.portsList[0].port));

  const { beta } = sdk;
  await beta.setCounterCapacity("seats", 8);
  await beta.setCounterCount("seats", 2);
  await beta.incrementCounter("seats", 2);
  await beta.decrementCounter("seats", 1);
  await assert.rejects(beta.incrementCounter("seats", 6), /out of range/);
  assert.equal(await beta.getCounterCount("seats"), 3);
  await beta.appendListValue("players", "ann");
  await beta.appendListValue("players", "bob");
  await beta.deleteListValue("players", "ann");
  await beta.setListCapacity("players", 4);
  assert.deepEqual(await beta.getListValues("players"), ["bob"]);

  await Promise.all([once(news, "Ready"), sdk.reserve(1)]);
  await sdk.allocate();
  await sdk.ready();
  const [[match]] = await Promise.all([once(news, "match"), sdk.setLabel("stage", "open")]);
  console.log(`saw ${states.join(" ")} for ${match}`);
  await sdk.shutdown();
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
