package im.holdfast.driver;

import com.google.protobuf.ByteString;
import im.holdfast.client.HoldfastClient;
import java.nio.charset.StandardCharsets;
import java.util.Scanner;
import java.util.concurrent.CountDownLatch;

/**
 * For the test in test/sdk of what {@code holdfast dev} lacks: tokens that expire, and an application's command. It
 * asks its input for each token, and after the second for the text of command 1000, whose reply it prints.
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
