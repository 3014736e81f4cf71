// The server's calls (src/console/calls.rs), and the session that they are made in.

/**
 * @typedef {{ broker: string, queue: number, offset: number, end: number, lag: number }} QueueLag
 * @typedef {{ group: string, topic: string, lag: number, in_flight: number, reached: number | null,
 *   queues: QueueLag[] }} TopicLag
 * @typedef {{ name: string, type: string, permission: string, retention_hours: number | null,
 *   is_compacted: boolean, queue_count: number | null, messages: number | null, published: number | null,
 *   sends_per_second: number | null, last_message_at: number | null }} Topic
 * @typedef {{ broker: string, queue: number, start: number, end: number, last_message_at: number | null }} Queue
 * @typedef {{ id: string, address: string, language: string, mode: string }} Member
 * @typedef {{ name: string, max_retries: number | null, is_ordered: boolean | null, lag: number | null,
 *   deliveries_per_second: number | null, dead_letters: number | null, topics: TopicLag[], clients: Member[],
 *   subscriptions: Record<string, string>, conflicts: string[] }} Group
 * @typedef {{ id: string, topic: string, broker: string, queue: number, offset: number, stored_at: number,
 *   sender: string, tag: string | null, keys: string[], retries: number, properties: Record<string, string>,
 *   size: number, body?: string, body_base64?: string, body_error?: string, is_cut?: boolean }} Message
 * @typedef {{ id: string, topic: string, stored_at: number, due: number, producer_group: string | null,
 *   checks: number }} Held
 * @typedef {{ sent: number, delivered: number, sends_per_second: number, deliveries_per_second: number,
 *   log_bytes: number, timers: number, transactions: number }} Load
 * @typedef {Load & { lag: number, most_behind: { group: string, lag: number }[], silent: string[],
 *   brokers: number }} Overview
 * @typedef {{ address: string, is_in_sync: boolean, lag_bytes: number }} Replica
 * @typedef {{ cluster: string, broker: string, id: number, address: string, role: string, error: string | null,
 *   figures: (Load & { started_at: number, is_active: boolean, disk_used: number }) | null,
 *   replicas: Replica[] }} BrokerNode
 * @typedef {{ level: "ok" | "warning" | "problem", text: string, advice: string | null }} Finding
 */

/**
 * What each call answers.
 * @typedef {{
 *   sign_in: string, sign_out: null, overview: Overview, nodes: BrokerNode[], diagnose: Finding[],
 *   topics: { rows: Topic[], total: number }, topic: Topic & { queues: Queue[], groups: TopicLag[] },
 *   create_topic: null, purge_topic: null, delete_topic: null,
 *   groups: { rows: Group[], total: number }, group: Group, reset: TopicLag | null,
 *   latest: Message[], read: Message[], find: Message[], send: { id: string },
 *   timers: Held[], transactions: Held[],
 *   dead_letter_queues: { group: string, waiting: number }[], dead_letters: Message[],
 *   redrive: number, discard: number,
 * }} Answers
 */

export const UNAUTHORIZED = 401;
export const FORBIDDEN = 403;

/** A call that did not succeed. Its status is 0 if the server could not be reached. */
export class Failure extends Error {
  /**
   * @param {number} status
   * @param {string} text
   */
  constructor(status, text) {
    super(text);
    this.status = status;
  }
}

/** @param {unknown} error */
export const statusOf = (error) => (error instanceof Failure ? error.status : undefined);

/**
 * @template {keyof Answers} C
 * @param {C} name
 * @param {object} parameters
 * @returns {Promise<Answers[C]>}
 */
export async function call(name, parameters = {}) {
  const token = sessionStorage.getItem("token");
  const headers = { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) };
  const body = JSON.stringify({ call: name, ...parameters });
  const response = await fetch("api", { method: "POST", headers, body }).catch(() => {
    throw new Failure(0, "the server does not answer");
  });
  if (response.ok) return response.json();
  // A later session is not this call's to end.
  if (response.status === UNAUTHORIZED && token === sessionStorage.getItem("token")) sessionStorage.clear();
  const { error } = await response.json().catch(() => ({ error: response.statusText }));
  throw new Failure(response.status, error);
}

export const isSignedIn = () => sessionStorage.getItem("token") !== null;

/** Who has signed in, unless the brokers did not ask. */
export const user = () => sessionStorage.getItem("user");

/** @param {{ username: string, password: string }} [credentials] */
export async function signIn(credentials) {
  sessionStorage.setItem("token", await call("sign_in", { credentials }));
  if (credentials) sessionStorage.setItem("user", credentials.username);
}

export async function signOut() {
  await call("sign_out").catch(() => null);
  sessionStorage.clear();
  location.reload();
}
