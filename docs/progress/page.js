// The token puts the socket in the orchestration's group, so the page only has to listen.
// The first message has the present state, even if the orchestration has ended.
const [form, address, bar, label] = ["form", "input", "progress", "output"].map((tag) => document.querySelector(tag));
let socket;

form.addEventListener("submit", (submission) => {
  submission.preventDefault();
  if (socket) {
    socket.onopen = socket.onmessage = socket.onclose = null;
    socket.close();
  }
  bar.value = 0;
  label.textContent = "Connecting.";
  socket = new WebSocket(address.value);
  socket.onopen = () => (label.textContent = "Waiting for the orchestration.");
  socket.onclose = () => (label.textContent = "Not connected. Is the node running, and the URL less than an hour old?");
  socket.onmessage = ({ data }) => {
    const { instanceId, runtimeStatus, customStatus } = JSON.parse(data);
    bar.value = customStatus?.total ? customStatus.done / customStatus.total : 0;
    label.textContent = `${instanceId} is ${runtimeStatus}.`;
  };
});
