package im.holdfast.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotNull;

import com.google.gson.Gson;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.charset.StandardCharsets;
import java.util.Base64;
import java.util.Map;
import java.util.Scanner;
import java.util.UUID;

/** A real {@code holdfast dev} on ports of its own. */
public final class DevServer implements AutoCloseable {
  /** Where clients connect. */
  public final String url;
  private final String api;
  private final Process process;
  private final HttpClient http = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();

  /** Starts one, and waits until it is ready. */
  public DevServer() throws IOException {
    String program = System.getProperty("holdfast.program", "../../bin/holdfast"); // `make build` writes it.
    process = new ProcessBuilder(program, "dev", "--listen", "127.0.0.1:0", "--api-listen", "127.0.0.1:0")
        .redirectErrorStream(true).start();
    Runtime.getRuntime().addShutdownHook(new Thread(process::destroyForcibly));
    Scanner welcome = new Scanner(process.getInputStream(), StandardCharsets.UTF_8);
    url = welcome.findWithinHorizon("(?<=Clients {1,20})ws://\\S+(?= )", 0);
    api = welcome.findWithinHorizon("(?<=Backend API {1,20})http://\\S+(?= )", 0);
    assertNotNull(api, "holdfast dev has not named its addresses");
  }

  /** Calls a method of the backend API. */
  public JsonObject backend(String method, Map<String, ?> request) throws IOException, InterruptedException {
    HttpResponse<String> response = http.send(
        HttpRequest.newBuilder(URI.create(api + "/holdfast.backend.v1.Backend/" + method))
            .header("Authorization", "Bearer dev").header("Content-Type", "application/json")
            .POST(HttpRequest.BodyPublishers.ofString(new Gson().toJson(request))).build(),
        HttpResponse.BodyHandlers.ofString());
    assertEquals(200, response.statusCode(), response.body());
    return JsonParser.parseString(response.body()).getAsJsonObject();
  }

  /** Publishes to a topic, and returns the last message's cursor. */
  public JsonElement publish(String topic, String... contents) throws IOException, InterruptedException {
    JsonElement cursor = null;
    for (String content : contents) {
      cursor = backend("Send", Map.of("message", Map.of("uuid", UUID.randomUUID().toString(), "sender_id", "shop",
          "receiver_id", topic, "conversation_type", 3, "content", content))).get("cursor");
    }
    return cursor;
  }

  /** Stores a topic's state up to a cursor. */
  public void snapshot(JsonElement cursor, String state) throws IOException, InterruptedException {
    String data = Base64.getEncoder().encodeToString(state.getBytes(StandardCharsets.UTF_8));
    backend("PutSnapshot", Map.of("cursor", cursor, "data", data));
  }

  @Override
  public void close() {
    process.destroyForcibly().onExit().join();
  }
}
