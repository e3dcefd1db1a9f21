import org.apache.flink.api.common.RuntimeExecutionMode;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.SimpleStringEncoder;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.connector.file.sink.FileSink;
import org.apache.flink.connector.file.src.FileSource;
import org.apache.flink.connector.file.src.reader.TextLineInputFormat;
import org.apache.flink.core.fs.Path;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.Collector;

/** Counts the words of its first argument, and writes them to its second. */
public class FlinkCount {
    public static void main(String[] paths) throws Exception {
        var flink = StreamExecutionEnvironment.getExecutionEnvironment();
        flink.setRuntimeMode(RuntimeExecutionMode.BATCH);
        var books = FileSource.forRecordStreamFormat(new TextLineInputFormat(), new Path(paths[0])).build();
        flink.fromSource(books, WatermarkStrategy.noWatermarks(), "books")
                .flatMap(FlinkCount::split, Types.TUPLE(Types.STRING, Types.INT))
                .keyBy(pair -> pair.f0)
                .sum(1)
                .map(pair -> pair.f0 + "\t" + pair.f1)
                .sinkTo(FileSink.forRowFormat(new Path(paths[1]), new SimpleStringEncoder<String>()).build());
        flink.execute("count");
    }

    private static void split(String line, Collector<Tuple2<String, Integer>> pairs) {
        for (String word : line.split(" ")) {
            if (!word.isEmpty()) {
                pairs.collect(Tuple2.of(word, 1));
            }
        }
    }
}
