/** The server's answer: to a GET, or with a `body` to a POST. Throws the cause of a refusal. */
export async function ask(path, body, signal) {
  const request = { method: body === undefined ? "GET" : "POST", body, signal };
  if (body !== undefined && !(body instanceof FormData)) {
    request.body = JSON.stringify(body);
    request.headers = { "Content-Type": "application/json" };
  }
  const response = await fetch(path, request).catch(() => {
    throw new Error("The server does not answer. Is it still running?");
  });
  if (response.ok) return response.json();
  const { detail } = await response.json().catch(() => ({}));
  const error = new Error(detail ?? `The server failed (${response.status}). Its terminal says why.`);
  throw Object.assign(error, { status: response.status });
}

export const imageAddress = (card, size) => `review/images/${card.id}/${size}?${card.stamp}`;
