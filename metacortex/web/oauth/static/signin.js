// Trades an email and password for a Firebase ID token, and sends the form with that instead.
const box = document.getElementById("firebase");
const email = document.getElementById("firebase-email");
const password = document.getElementById("firebase-password");
const problem = document.getElementById("firebase-problem");
const { form } = box;
const WRONG = /^(INVALID_(LOGIN_CREDENTIALS|PASSWORD|EMAIL)|EMAIL_NOT_FOUND|MISSING_PASSWORD)/;

async function call(method, body) {
  const url = `${box.dataset.url}accounts:${method}?key=${encodeURIComponent(box.dataset.key)}`;
  const response = await fetch(url, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
    // An API key can be restricted to the sites that use it.
    referrerPolicy: "origin",
  }).catch(() => {
    throw new Error("Firebase could not be reached. Try again.");
  });
  const reply = await response.json();
  if (response.ok) return reply;
  const reason = reply.error?.message ?? response.status;
  throw new Error(WRONG.test(reason) ? "Wrong email or password." : `Firebase said: ${reason}`);
}

async function signIn() {
  const account = { email: email.value, password: password.value, returnSecureToken: true };
  const { idToken } = await call("signInWithPassword", account);
  const { users } = await call("lookup", { idToken });
  if (users[0].emailVerified) return idToken;
  await call("sendOobCode", { requestType: "VERIFY_EMAIL", idToken });
  throw new Error(`Open the link that was just sent to ${email.value}, then sign in again.`);
}

form.addEventListener("submit", async (event) => {
  const { token, id_token: idToken } = form.elements;
  if (event.submitter?.formNoValidate || token.value || idToken.value || !email.value) return;
  event.preventDefault();
  problem.textContent = "";
  try {
    idToken.value = await signIn();
    form.requestSubmit(event.submitter);
  } catch (error) {
    problem.textContent = error.message;
  } finally {
    idToken.value = "";
  }
});
box.hidden = false;
