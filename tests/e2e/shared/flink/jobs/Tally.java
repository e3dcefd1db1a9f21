import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/**
 * A streaming job that counts the numbers from 0 in its state, and prints each with the count so far. Its arguments
 * are the counter's parallelism and, if that is to have slots of its own, a slot sharing group.
 */
public class Tally extends RichMapFunction<Long, String> {
  private static final long serialVersionUID = 1;

  public static void main(String[] arguments) throws Exception {
    StreamExecutionEnvironment environment = StreamExecutionEnvironment.getExecutionEnvironment();
    environment
        .fromSequence(0, Long.MAX_VALUE - 1)
        .uid("numbers")
        .setParallelism(1)
        .map(Tally::slowly)
        .setParallelism(1)
        .keyBy(number -> 0)
        .map(new Tally())
        .uid("tally")
        .slotSharingGroup(arguments.length > 1 ? arguments[1] : "default")
        .setParallelism(Integer.parseInt(arguments[0]))
        .print();
    environment.execute("tally");
  }

  private static Long slowly(Long number) throws InterruptedException {
    Thread.sleep(200);
    return number;
  }

  @Override
  public String map(Long number) throws Exception {
    ValueState<Long> count = getRuntimeContext().getState(new ValueStateDescriptor<>("count", Types.LONG));
    count.update(count.value() == null ? 1 : count.value() + 1);
    return "tallied " + number + " " + count.value();
  }
}
