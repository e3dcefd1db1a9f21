import java.io.File;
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

/** A batch job. Its arguments are `--input`, a path, `--output` and a path. */
public class WordCount {
    public static void main(String[] arguments) throws Exception {
        // A test can hold the job here, until it makes this file.
        while (System.getenv("GATE") != null && !new File(System.getenv("GATE")).exists()) {
            Thread.sleep(100);
        }
        if (arguments.length != 4) {
            throw new IllegalArgumentException("no input in [" + String.join("|", arguments) + "]");
        }
        StreamExecutionEnvironment environment = StreamExecutionEnvironment.getExecutionEnvironment();
        environment.setRuntimeMode(RuntimeExecutionMode.BATCH);
        FileSource<String> lines =
        FileSource.forRecordStreamFormat(new TextLineInputFormat(), new Path(arguments[1])).build();
        environment
                .fromSource(lines, WatermarkStrategy.noWatermarks(), "lines")
                .flatMap((String line, Collector<Tuple2<String, Integer>> words) -> {
                    for (String word : Words.of(line)) {
                        words.collect(Tuple2.of(word, 1));
                    }
                })
                .returns(Types.TUPLE(Types.STRING, Types.INT))
                .keyBy(pair -> pair.f0)
                .sum(1)
                .map(pair -> pair.f0 + "\t" + pair.f1)
                .sinkTo(FileSink.forRowFormat(new Path(arguments[3]), new SimpleStringEncoder<String>()).build());
        // It throws unless `execute` has waited for the job.
        environment.execute("word count").getNetRuntime();
        Thread.sleep(500);
        System.out.println("main has ended");
    }
}
