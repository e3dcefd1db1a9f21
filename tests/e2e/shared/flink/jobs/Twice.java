import java.util.Scanner;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** Executes two jobs, whose tasks print what they find of the site's set-up. */
public class Twice {
  public static void main(String[] arguments) throws Exception {
    for (String name : new String[] {"first", "second"}) {
      StreamExecutionEnvironment environment = StreamExecutionEnvironment.getExecutionEnvironment();
      environment.fromSequence(1, 1).name(name).map(number -> name + " found " + findings()).print();
      environment.execute(name);
    }
  }

  private static String findings() {
    try (Scanner resource = new Scanner(Twice.class.getResourceAsStream("/app.properties"), "UTF-8")) {
      return String.join(" ", System.getProperty("one"), System.getProperty("two"), Words.of(resource.nextLine())[0]);
    }
  }
}
