package im.holdfast.driver;

import com.google.protobuf.ByteString;
import im.holdfast.client.HoldfastClient;
import java.nio.charset.StandardCharsets;
import java.util.Scanner;
import java.util.concurrent.CountDownLatch;

/**
 * A driver with which test/sdk tests tokens that expire and an application's command, which {@code holdfast dev} lacks.
 * It reads each token from its input. After the second it reads a text, sends it as command 1000 and prints the reply.
 */
final class Renewal {
  private Renewal() {}

  public static void main(String[] args) throws InterruptedException {
    Scanner input = new Scanner(System.in, StandardCharsets.UTF_8);
    CountDownLatch tokens = new CountDownLatch(2);
    try (HoldfastClient client = HoldfastClient.builder(args[0])
        .token(() -> {
          System.out.println("token?");
          String token = input.nextLine();
          tokens.countDown();
          return token;
        })
        .onState(state -> System.out.println(state.getClass().getSimpleName()))
        .build()) {
      client.connect().join();
      tokens.await();
      System.out.println(client.call(1000, ByteString.copyFromUtf8(input.nextLine())).join().toStringUtf8());
    }
  }
}
