// Firebase's Auth emulator on a free port, which it prints. It stops when stdin closes.
// The `firebase` command is passed over, since it looks for updates and news on the network.
const { createApp } = require("firebase-tools/lib/emulator/auth/server");

createApp(process.argv[2]).then((app) => {
  const server = app.listen(0, "127.0.0.1", () => console.log(server.address().port));
});
process.stdin.on("end", () => process.exit()).resume();
