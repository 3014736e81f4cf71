// The web console in a real browser. The cases build on each other, and so run in order.
// usage: main.cjs OPEN_CONSOLE SECURED_CONSOLE

const assert = require("node:assert/strict");
const { once } = require("node:events");
const http = require("node:http");
const { chromium } = require("playwright-core");
const { MARKUP, Shop } = require("./stage.cjs");

const [open, secured] = process.argv.slice(2);
const FLAGS = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * 127.0.0.1", "--no-proxy-server"];

async function test(name, body) {
  try {
    await body();
    console.log(`PASS ${name}`);
  } catch (error) {
    console.log(`FAIL ${name}\n    ${error.stack.replaceAll("\n", "\n    ")}`);
    process.exitCode = 1;
  }
}

async function main() {
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args: FLAGS });
  const page = await browser.newPage({ locale: "en-US" });
  page.setDefaultTimeout(60_000);
  const [faults, requested] = [[], new Set()];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (line) => /Security Policy|Trusted/.test(line.text()) && faults.push(line.text()));
  page.on("request", (request) => requested.add(request.url()));

  const see = (text) => page.getByText(text).first().waitFor();
  const seeRow = (pattern) => page.getByRole("row", { name: pattern }).first().waitFor();
  const follow = (name) => page.getByRole("link", { name, exact: true }).first().click();
  const press = (name) => page.getByRole("button", { name, exact: true }).last().click();
  const enter = (name, text) => page.locator(`[name=${name}]`).last().fill(text);
  const tile = (label, value) => page.locator(".tile", { hasText: new RegExp(`^${label}${value}$`) }).waitFor();

  await test("every page of a new server says that it is empty", async () => {
    await page.goto(open);
    await see("No traffic yet");
    for (const [name, text] of [
      ["Topics", "No topics yet"],
      ["Groups", "No groups yet"],
      ["Messages", "Name a topic"],
      ["Pending", "No timer is pending"],
      ["Dead letters", "No dead letters"],
      ["Cluster", "No group has a conflict"],
    ]) {
      await follow(name);
      await see(text);
    }
    await seeRow(/broker-a master/);
  });

  const shop = await Shop.open(process.env.BROKER_ADDR);

  await test("the overview and its charts follow the traffic without a reload", async () => {
    await follow("Overview");
    await tile("Lag", 67);
    await shop.sell("payments", 400);
    await tile("Lag", 467);
    await page.locator(".key.lag", { hasText: "467" }).waitFor();
    assert.match(await page.locator(".line.in").last().getAttribute("d"), /,\d\d?\.\d+/);
    await seeRow(/analytics 440/);
  });

  await test("a topic is created, found by name and deleted", async () => {
    await follow("Topics");
    await press("New topic");
    await enter("topic", "no spaces");
    await press("Create");
    await see("use letters, digits");
    await enter("topic", "refunds");
    await enter("queues", "3");
    await press("Create");
    await tile("Queues", 3);
    await follow("Topics");
    await page.getByLabel("Search topics").pressSequentially("fund");
    await see("1 topic");
    await follow("refunds");
    await press("Delete");
    await press("Delete");
    await see("4 topics");
  });

  await test("a group shows its clients and their conflict, and its offsets are reset", async () => {
    await follow("Groups");
    await seeRow(/billing online orders 2/);
    await follow("warehouse");
    await see("members have different subscriptions");
    await seeRow(/warehouse-2@977/);
    await tile("Lag", 16);
    await press("Reset");
    await enter("to", "start");
    await press("Reset");
    await tile("Lag", 40);
  });

  await test("a message is sent, and found by its key", async () => {
    await page.goto(`${open}/#messages?topic=orders`);
    await see("Newest in orders");
    await press("Send a message");
    await enter("body", "two coffees ☕");
    await enter("keys", "table-7 urgent");
    await enter("properties", "region=eu");
    await press("Send");
    await see(/^Sent [0-9A-F]{32}/);
    await enter("name", "urgent");
    await press("Find");
    await see("Found in orders");
    await press("two coffees ☕");
    await page.locator("dt:text-is('region') + dd:has-text('eu')").waitFor();
    await press("Close");
  });

  await test("markup in a message stays text", async () => {
    await page.goto(`${open}/#messages?topic=comments`);
    await press(MARKUP);
    assert.equal(await page.locator("dialog pre").textContent(), MARKUP);
    assert.equal(await page.locator("main img, dialog img, body script").count(), 0);
    await press("Close");
  });

  await test("timers and open transactions are listed", async () => {
    await follow("Pending");
    await seeRow(/in \d+ min .* orders/);
    await seeRow(/payments checkout/);
  });

  await test("dead letters are listed, redriven and discarded", async () => {
    await follow("Dead letters");
    await follow("billing");
    await seeRow(/"order":901/);
    await press("Redrive");
    await enter("count", "2");
    await press("Redrive");
    await see("1 waiting");
    await press("Discard");
    await press("Discard");
    await see("None is waiting");
    await page.goto(`${open}/#topic?topic=%25RETRY%25billing`);
    await tile("Messages", 2);
  });

  await test("a secured server wants a user, and holds it to its rights", async () => {
    await page.goto(`${secured}/#topics`);
    await enter("username", "viewer");
    await enter("password", "not its password");
    await press("Sign in");
    await see("the signature is wrong");
    await enter("password", process.env.VIEWER_PASSWORD);
    await press("Sign in");
    await follow("orders");
    await follow("See messages");
    await seeRow(/for anyone/);
    await press("Send a message");
    await enter("body", "not allowed");
    await press("Send");
    await see("lacks Pub on Topic:orders");
    await press("Cancel");
    await page.goto(`${secured}/#topic?topic=salaries`);
    await see("You may not see this");
    await press("Sign out");
    await see("Sign in as one of");
  });

  await test("nothing was loaded from elsewhere, and no script failed", () => {
    const isOurs = (url) => [open, secured].includes(new URL(url).origin) && !url.includes("leak");
    assert.deepEqual(
      [...requested].filter((url) => !isOurs(url)),
      [],
    );
    assert.deepEqual(faults, []);
  });

  await test("another host name and another origin are refused", async () => {
    assert.equal((await page.goto(open.replace("127.0.0.1", "other.test"))).status(), 403);
    const site = http.createServer((_, response) => response.end("another site")).listen(0, "127.0.0.1");
    await once(site, "listening");
    await page.goto(`http://127.0.0.1:${site.address().port}`);
    const session = await page.context().newCDPSession(page);
    await session.send("Network.enable");
    // Neither the page nor Playwright is told of an answer that the page may not read.
    const answered = new Promise((resolve) =>
      session.on("Network.responseReceivedExtraInfo", (it) => it.headers["content-security-policy"] && resolve(it)),
    );
    const signIn = (url) =>
      fetch(url, { method: "POST", mode: "no-cors", body: '{"call":"sign_in"}' }).catch(() => null);
    await page.evaluate(signIn, `${open}/api`);
    assert.equal((await answered).statusCode, 403);
  });

  await browser.close();
}

main().then(() => process.exit());
