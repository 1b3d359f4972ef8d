// The login, and streams from the head that come back by themselves.

const storedKey = `muster-key ${location.pathname}`;
/** The head speaks every 2 s. */
const silence = 8000;
const retryPause = 1000;

function headers() {
  return { "Muster-Key": localStorage.getItem(storedKey) ?? "" };
}

export function hasKey() {
  return localStorage.getItem(storedKey) !== null;
}

/**
 * Spends a link's secret, and returns why that failed, if it did.
 * @param {string} secret
 */
export async function logIn(secret) {
  try {
    const response = await fetch("api/login", { method: "POST", body: secret });
    const text = await response.text();
    if (!response.ok) return response.status === 401 ? "This link has been used, or has expired." : text;
    localStorage.setItem(storedKey, text);
    return "";
  } catch (error) {
    return `The login failed: ${error}`;
  }
}

export async function logOut() {
  const request = fetch("api/logout", { method: "POST", headers: headers() });
  localStorage.removeItem(storedKey);
  await request.catch(() => {}); // Without its key, the session is of no use.
}

/**
 * @template Message
 * @typedef {object} Listener
 * @property {(message: Message, first: boolean) => void} message After a break, the first starts from nothing again.
 * @property {(cause: string) => void} [lost] The cause is empty unless the head, or a proxy, gave one.
 * @property {() => void} [refused] The session is over, and so is the stream.
 */

/**
 * Follows a stream until the returned function is called. EventSource could not send the key, or tell a refusal from a loss.
 * @template Message
 * @param {string} path
 * @param {Listener<Message>} listener
 */
export function follow(path, listener) {
  const life = new AbortController();
  void (async () => {
    while (!life.signal.aborted) {
      const end = await read(path, listener, life.signal);
      if (life.signal.aborted) return;
      if (end.status === 401) return listener.refused?.();
      listener.lost?.(end.cause);
      await new Promise((resume) => setTimeout(resume, retryPause));
    }
  })();
  return () => life.abort();
}

/**
 * @template Message
 * @param {string} path
 * @param {Listener<Message>} listener
 * @param {AbortSignal} life
 */
async function read(path, listener, life) {
  const patience = new AbortController();
  let timer = setTimeout(() => patience.abort(), silence);
  try {
    const response = await fetch(path, { headers: headers(), signal: AbortSignal.any([life, patience.signal]) });
    if (!response.ok || !response.body) return { status: response.status, cause: (await response.text()).trim().slice(0, 200) };
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let pending = "";
    let first = true;
    for (let chunk = await reader.read(); !chunk.done && !life.aborted; chunk = await reader.read()) {
      clearTimeout(timer);
      timer = setTimeout(() => patience.abort(), silence);
      const messages = (pending + chunk.value).split("\n\n");
      pending = messages.pop() ?? "";
      for (const message of messages) {
        listener.message(JSON.parse(message.slice("data: ".length)), first);
        first = false;
      }
    }
  } catch {
    // However the stream broke, the cure is to open it again.
  } finally {
    clearTimeout(timer);
    patience.abort();
  }
  return { status: 0, cause: "" };
}
